import { workspace } from "vscode";

import { resolveProgram, type Settings } from "./compiler";

export function readSettings(): Settings {
  const settings = workspace.getConfiguration("tensorc");
  return {
    path: resolveProgram(settings.get("path", ""), workspace.workspaceFolders?.[0]?.uri.fsPath),
    target: settings.get("target", ""),
    defines: { ...settings.get<Record<string, string>>("defines") },
  };
}
