// What the commands run, against the real compiler.
import assert from "node:assert/strict";
import { homedir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

import { explanationOf, ptxOf, resolveProgram, type Settings } from "../src/compiler";
import { namesIn, ROOT } from "./project";

const GEMM = join(ROOT, "examples/gemm.tsr");
const path = process.env.TENSORC ?? join(ROOT, "build/tensorc");
const plain: Settings = { path, target: "", defines: {} };

void test("the PTX is for the target of the settings", async () => {
  assert.match(await ptxOf(GEMM, plain), /^\.target sm_80/m);
  assert.match(await ptxOf(GEMM, { ...plain, target: "sm_89" }), /^\.target sm_89/m);
});

void test("a define applies only to a file that has its name", async () => {
  const defines = { OTHER: "1", STAGES: "2", ELSEWHERE: "f16", "grid9.warps": "4" };
  assert.match(await explanationOf(GEMM, { ...plain, defines }), /^<!DOCTYPE html>.*, 2 stages/s);
});

void test("a failure gives the compiler's words, or says what to set", async () => {
  await assert.rejects(ptxOf(GEMM, { ...plain, defines: { WARPS: "3" } }), /error: E3005/);
  await assert.rejects(ptxOf(GEMM, { ...plain, path: `${path}-absent` }), /set tensorc\.path/);
});

void test("the path may start at home or at the workspace", () => {
  assert.equal(resolveProgram(" ", "/w"), "tensorc");
  assert.equal(resolveProgram("/opt/tensorc", "/w"), "/opt/tensorc");
  assert.equal(resolveProgram("build/tensorc", "/w"), "/w/build/tensorc");
  assert.equal(resolveProgram("${workspaceFolder}/build/tensorc", "/w"), "/w/build/tensorc");
  assert.equal(resolveProgram("~/bin/tensorc", undefined), join(homedir(), "bin/tensorc"));
});

void test("the settings offer the compiler's targets", () => {
  const pattern = /"(sm_\w+)"/g;
  const offered = namesIn("editors/vscode/package.json", pattern);
  assert.deepEqual(offered, namesIn("src/target/target.c", pattern));
});
