import { existsSync } from "node:fs";
import { name, sized } from "../../core/model/wasm/reader.ts";
import { available, fromRoot } from "./environment.ts";

export const INTERPRETER_PATH = fromRoot(".ci/tools/python.wasm");

export const hasInterpreter = () =>
  available(
    "the Python interpreter (node dist/bin/dunlin.js interpreter build python .ci/tools/python.wasm)",
    existsSync(INTERPRETER_PATH),
  );

/** As much of an interpreter as the orchestrator looks at, for tests of the API alone. */
export function hollowInterpreter(mark = "") {
  const imports = Buffer.from([1, 0, ...name("dunlin:python/host@1.0.0"), 5, 0]);
  const custom = Buffer.from(name(mark));
  return Buffer.from([
    0,
    0x61,
    0x73,
    0x6d,
    13,
    0,
    1,
    0,
    10,
    ...sized(imports),
    0,
    ...sized(custom),
  ]);
}

/** `options` are those of `wasmJob`. */
export function pythonJob(Code, Parameters = [], { task = {}, params = {}, ...job } = {}) {
  const Engine = { Type: "python", Params: { Code, Parameters, ...params } };
  return { Type: "batch", Tasks: [{ Name: "main", Engine, ...task }], ...job };
}
