// The grammar, run by the tokenizer that VS Code uses.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createOnigScanner, createOnigString, loadWASM } from "vscode-oniguruma";
import { INITIAL, parseRawGrammar, Registry } from "vscode-textmate";

import { namesIn, read, ROOT } from "./project";

const PATH = "editors/vscode/syntaxes/tsr.tmLanguage.json";
const engine = readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm"));
const loading = new Registry({
  onigLib: loadWASM(engine).then(() => ({ createOnigScanner, createOnigString })),
  loadGrammar: () => Promise.resolve(parseRawGrammar(read(PATH), PATH)),
}).loadGrammar("source.tsr");

/** Each token's text, and its innermost scope. */
async function tokenize(text: string): Promise<[string, string][]> {
  const grammar = await loading;
  assert(grammar);
  let state = INITIAL;
  return text.split("\n").flatMap((line) => {
    const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
    state = ruleStack;
    return tokens.map((token): [string, string] => [
      line.slice(token.startIndex, token.endIndex),
      token.scopes.at(-1) ?? "",
    ]);
  });
}

async function scopeOf(word: string, text: string): Promise<string> {
  return (await tokenize(text)).find(([token]) => token === word)?.[1] ?? "not a token";
}

const CASES: [text: string, word: string, scope: string][] = [
  ["kernel linear<M, N>(", "linear", "entity.name.function"],
  ["type W<R> = f16;", "W", "entity.name.type"],
  ["w: NVFP4<N, K>,", "NVFP4", "entity.name.type"],
  ["w: NVFP4<N, K>,", "w", "variable.parameter"],
  ["if M < N {", "M", "variable.other"],
  ["var acc: f32 = 0;", "acc", "variable.other"],
  ["const BK = 64;", "BK", "variable.other.constant"],
  ["target sm_90a with (global: 80 GiB);", "sm_90a", "support.constant.target"],
  ["target sm_90a with (global: 80 GiB);", "80 GiB", "constant.numeric"],
  ["with (leaf: mma(manual), until: read)", "mma(manual)", "support.constant.choice"],
  ["with (until: reader)", "reader", "variable.other"],
  ["for j in 0..i.end by 64 {", "0", "constant.numeric"],
  ["for j in 0..i.end by 64 {", "..", "keyword.operator"],
  ["for j in 0..i.end by 64 {", "i", "variable.other"],
  ["for j in 0..i.end by 64 {", "end", "variable.other.property"],
  ["for j in 0..64 {", "64", "constant.numeric"],
  ["top = -1e-30;", "1e-30", "constant.numeric"],
  ["half = .5;", ".5", "constant.numeric"],
  ["mask = 0x1f;", "0x1f", "constant.numeric"],
  ["p = exp2(x);", "exp2", "entity.name.function.call"],
  ["a @ b.T", "@", "keyword.operator"],
  ["select(c, x, -inf)", "inf", "constant.language"],
  ["format = f320;", "f320", "variable.other"],
  ["format = f320;", "format", "variable.other"],
  ["/// y = x · wᵀ", "/// y = x · wᵀ", "comment.line.documentation"],
  ["a / b // let", "// let", "comment.line.double-slash"],
  ["/*\nlet\n*/ var", "let", "comment.block"],
  ["/*\nlet\n*/ var", "var", "storage.type"],
  ['print("a // b\\n");', "a // b", "string.quoted.double"],
  ['print("a // b\\n");', "\\n", "constant.character.escape"],
  ['print("\\q");', "\\q", "invalid.illegal.escape"],
  ['print("half typed\nlet x', "let", "storage.type"],
];

const SOFT_KEYWORDS: Record<string, string> = {
  by: "grid m in M by BM {",
  import: "import std.formats;",
  target: "target sm_80;",
  type: "type E = f16;",
  where: ") where aligned {",
  with: "with (warps: 4)",
};

void test("tokens have their scopes", async () => {
  for (const [text, word, scope] of CASES) {
    assert.equal(await scopeOf(word, text), `${scope}.tsr`, `${word} in ${text}`);
  }
});

void test("every keyword of the lexer is one, and the soft ones may be names", async () => {
  for (const word of namesIn("src/parser/lexer.re", /^ +"([a-z]+)" +\{/gm)) {
    assert.match(await scopeOf(word, SOFT_KEYWORDS[word] ?? word), /^(keyword|storage)\./, word);
  }
  for (const word of Object.keys(SOFT_KEYWORDS)) {
    assert.equal(await scopeOf(word, `y = ${word} + ${word} as f32;`), "variable.other.tsr", word);
  }
});

void test("every format of the compiler is a type", async () => {
  for (const name of namesIn("src/syntax/format.c", /^ +\[FMT_\w+\] *= *\{"(\w+)"/gm)) {
    assert.equal(await scopeOf(name, `x as ${name}`), "support.type.format.tsr", name);
  }
});

void test("in the examples, only punctuation is left without a scope", async () => {
  const files = readdirSync(join(ROOT, "examples")).filter((name) => name.endsWith(".tsr"));
  assert(files.length > 0);
  for (const file of files) {
    const tokens = await tokenize(`${read(`examples/${file}`)}\nconst`);
    assert.deepEqual(tokens.at(-1), ["const", "storage.type.tsr"], file);
    for (const [text, scope] of tokens) {
      const isPunctuation = text !== ".." && /^[\s()[\]{},;:.]*$/.test(text);
      assert.equal(scope === "source.tsr", isPunctuation, `${text} in ${file}`);
    }
  }
});
