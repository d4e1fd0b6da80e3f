// Runs tensorc. Nothing here needs VS Code.
import { execFile } from "node:child_process";
import { homedir } from "node:os";
import { join, resolve } from "node:path";

export interface Settings {
  path: string;
  target: string;
  defines: Record<string, string>;
}

const MOST_OUTPUT_BYTES = 256 << 20;

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A bare name is left for PATH to find. */
export function resolveProgram(setting: string, workspace: string | undefined): string {
  const path = setting.trim() || "tensorc";
  if (!path.includes("/")) {
    return path;
  }
  if (path.startsWith("~/")) {
    return join(homedir(), path.slice(2));
  }
  return resolve(workspace ?? homedir(), path.replace(/^\$\{workspaceFolder\}/, "."));
}

/** Its standard output. A failure's message is fit to show. */
export function run(program: string, words: string[]): Promise<string> {
  return new Promise((succeed, fail) => {
    execFile(program, words, { maxBuffer: MOST_OUTPUT_BYTES }, (error, stdout, stderr) => {
      if (!error) {
        succeed(stdout);
      } else if (error.code === "ENOENT" || error.code === "EACCES") {
        fail(new Error(`Cannot run "${program}". Put tensorc on PATH, or set tensorc.path.`));
      } else {
        fail(new Error(stderr || error.message));
      }
    });
  });
}

async function compile(settings: Settings, command: string[]): Promise<string> {
  const defines = new Map(Object.entries(settings.defines));
  const target = settings.target ? ["--target", settings.target] : [];
  for (;;) {
    const flags = [...defines].map(([name, value]) => `-D${name}=${value}`);
    try {
      return await run(settings.path, [...command, ...target, ...flags]);
    } catch (error) {
      // The settings serve every file, but tensorc refuses a name that this one lacks.
      const unused = /-D ([\w.]+): .* has no const/.exec(messageOf(error))?.[1];
      if (unused === undefined || !defines.delete(unused)) {
        throw error;
      }
    }
  }
}

export function ptxOf(file: string, settings: Settings): Promise<string> {
  return compile(settings, ["build", file, "-o", "-"]);
}

export function explanationOf(file: string, settings: Settings): Promise<string> {
  return compile(settings, ["explain", file, "--format", "html"]);
}
