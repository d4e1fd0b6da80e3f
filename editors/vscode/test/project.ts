import { readFileSync } from "node:fs";
import { resolve } from "node:path";

export const ROOT = resolve(__dirname, "../../../..");

export function read(path: string): string {
  return readFileSync(resolve(ROOT, path), "utf8");
}

/** The first group of each match in one of the project's files. */
export function namesIn(path: string, pattern: RegExp): string[] {
  const names = [...read(path).matchAll(pattern)].map((match) => match[1] ?? "");
  if (names.length === 0) {
    throw new Error(`${path} has nothing like ${pattern.source}`);
  }
  return names;
}
