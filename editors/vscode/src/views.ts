// The PTX and the explanation of a file, shown beside it. A compile error takes their place.
import { basename } from "node:path";
import { EventEmitter, Uri, ViewColumn, window, workspace } from "vscode";
import type { TextDocumentContentProvider, WebviewPanel } from "vscode";

import { explanationOf, messageOf, ptxOf } from "./compiler";
import { readSettings } from "./settings";

export const PTX_SCHEME = "tensorc-ptx";

const BESIDE = { viewColumn: ViewColumn.Beside, preserveFocus: true };

function errorPage(error: unknown): string {
  const text = messageOf(error).replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  const policy = `<meta http-equiv="Content-Security-Policy" content="default-src 'none'">`;
  return `<!DOCTYPE html>${policy}<pre>${text}</pre>`;
}

export class Views implements TextDocumentContentProvider {
  private readonly changed = new EventEmitter<Uri>();
  readonly onDidChange = this.changed.event;
  private readonly panels = new Map<string, WebviewPanel>();
  private readonly latest = new WeakMap<WebviewPanel, Promise<string>>();

  provideTextDocumentContent(uri: Uri): Promise<string> {
    return ptxOf(uri.query, readSettings()).catch(messageOf);
  }

  async showPtx(file: string): Promise<void> {
    const path = `${basename(file, ".tsr")}.ptx`;
    const uri = Uri.from({ scheme: PTX_SCHEME, path, query: file });
    this.changed.fire(uri);
    await window.showTextDocument(uri, { ...BESIDE, preview: false });
  }

  async showExplanation(file: string): Promise<void> {
    let panel = this.panels.get(file);
    if (!panel) {
      const title = `${basename(file)} explained`;
      panel = window.createWebviewPanel("tensorc.explanation", title, BESIDE);
      panel.onDidDispose(() => this.panels.delete(file));
      this.panels.set(file, panel);
    }
    panel.reveal(undefined, true);
    await this.fill(panel, file);
  }

  /** Every view, because a file may import the one that changed. */
  refresh(): void {
    for (const { uri } of workspace.textDocuments) {
      if (uri.scheme === PTX_SCHEME) {
        this.changed.fire(uri);
      }
    }
    this.panels.forEach((panel, file) => void this.fill(panel, file));
  }

  dispose(): void {
    this.changed.dispose();
    this.panels.forEach((panel) => void panel.dispose());
  }

  private async fill(panel: WebviewPanel, file: string): Promise<void> {
    const page = explanationOf(file, readSettings()).catch(errorPage);
    this.latest.set(panel, page);
    const html = await page;
    if (this.panels.get(file) === panel && this.latest.get(panel) === page) {
      panel.webview.html = html;
    }
  }
}
