import { commands, window, workspace } from "vscode";
import type { ExtensionContext, Uri } from "vscode";

import { Server } from "./server";
import { PTX_SCHEME, Views } from "./views";

let server: Server | undefined;

/** The compiler reads the disk, so the file is saved first. */
async function withSavedFile(uri: Uri | undefined, show: (file: string) => Promise<void>) {
  const document = uri ? await workspace.openTextDocument(uri) : window.activeTextEditor?.document;
  if (document?.languageId !== "tsr" || document.uri.scheme !== "file") {
    void window.showInformationMessage("This needs a .tsr file that is saved on disk.");
  } else if (!document.isDirty || (await document.save())) {
    await show(document.fileName);
  }
}

export async function activate(context: ExtensionContext): Promise<void> {
  const views = new Views();
  server = new Server();
  context.subscriptions.push(
    views,
    workspace.registerTextDocumentContentProvider(PTX_SCHEME, views),
    commands.registerCommand("tensorc.showPtx", (uri?: Uri) =>
      withSavedFile(uri, (file) => views.showPtx(file)),
    ),
    commands.registerCommand("tensorc.showExplanation", (uri?: Uri) =>
      withSavedFile(uri, (file) => views.showExplanation(file)),
    ),
    commands.registerCommand("tensorc.restartServer", () => server?.restart()),
    workspace.onDidSaveTextDocument((document) => {
      if (document.languageId === "tsr") {
        views.refresh();
      }
    }),
    workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("tensorc")) {
        void server?.applySettings();
        views.refresh();
      }
    }),
  );
  await server.restart();
}

export async function deactivate(): Promise<void> {
  await server?.dispose();
}
