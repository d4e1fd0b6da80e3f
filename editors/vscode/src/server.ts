// The language client, which starts `tensorc lsp`.
import { commands, window, workspace } from "vscode";
import { DidChangeConfigurationNotification, LanguageClient } from "vscode-languageclient/node";

import { messageOf, run } from "./compiler";
import { readSettings } from "./settings";

export class Server {
  private client: LanguageClient | undefined;
  private path = "";
  private changes = Promise.resolve();
  private readonly log = window.createOutputChannel("tensorc");
  private readonly files = workspace.createFileSystemWatcher("**/*.tsr");

  /** Restarts wait for each other, so two servers never run at once. */
  restart(): Promise<void> {
    this.changes = this.changes
      .then(() => this.stop())
      .then(() => this.start())
      .catch(offerSettings);
    return this.changes;
  }

  async applySettings(): Promise<void> {
    await this.changes;
    const settings = { tensorc: readSettings() };
    if (settings.tensorc.path !== this.path) {
      await this.restart();
    } else if (this.client?.isRunning()) {
      await this.client.sendNotification(DidChangeConfigurationNotification.type, { settings });
    }
  }

  async dispose(): Promise<void> {
    await this.changes;
    await this.stop();
    this.files.dispose();
    this.log.dispose();
  }

  private async start(): Promise<void> {
    this.path = readSettings().path;
    // The client's own message for a missing program does not say what to do.
    this.log.append(await run(this.path, ["--version"]));
    this.client = new LanguageClient(
      "tensorc",
      { command: this.path, args: ["lsp"] },
      {
        documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: "tsr" })),
        initializationOptions: readSettings,
        outputChannel: this.log,
        synchronize: { fileEvents: this.files },
      },
    );
    await this.client.start();
  }

  private async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    if (client?.isRunning()) {
      await client.dispose();
    }
  }
}

function offerSettings(error: unknown): void {
  void window.showErrorMessage(messageOf(error), "Open Settings").then((choice) => {
    if (choice) {
      void commands.executeCommand("workbench.action.openSettings", "tensorc.path");
    }
  });
}
