import { readFileSync } from "node:fs";
import loadWabt from "wabt";
import { fromRoot } from "./environment.ts";

const wabt = await loadWabt();

export function wat(text) {
  const features = {
    exceptions: true,
    memory64: true,
    multi_memory: true,
    threads: true,
    tail_call: true,
    extended_const: true,
  };
  return wabt.parseWat("guest.wat", `(module ${text})`, features).toBinary({}).buffer;
}

export const HELLO_PATH = fromRoot("wasm-examples/hello/hello.wasm");
export const SHELL_PATH = fromRoot("test/guests/shell.wasm");
export const HELLO = readFileSync(HELLO_PATH);

/** See test/guests/shell.ts for its commands. */
export const SHELL = readFileSync(SHELL_PATH);

/** Prints a line, and then never calls the host again. */
export const SPINNER = wat(`
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) "\\08\\00\\00\\00\\09\\00\\00\\00spinning\\n")
  (func (export "_start")
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 32)))
    (loop $forever (br $forever)))`);

export function inline(bytes, mediaType = "") {
  return {
    Type: "inline",
    Params: { URL: `data:${mediaType};base64,${Buffer.from(bytes).toString("base64")}` },
  };
}

export function hostPath(SourcePath, Target, ReadWrite = false) {
  return { Source: { Type: "localDirectory", Params: { SourcePath, ReadWrite } }, Target };
}

/** A job document. `task` and `params` add to the task and to its engine's parameters. */
export function wasmJob(module, args = [], { task = {}, params = {}, ...job } = {}) {
  const Params = { EntryModule: { Source: inline(module) }, Parameters: args, ...params };
  return {
    Type: "batch",
    Tasks: [{ Name: "main", Engine: { Type: "wasm", Params }, ...task }],
    ...job,
  };
}

/** A shell job that has the source at /in. */
export function readingJob(Type, Params, commands, { task, ...job } = {}) {
  const InputSources = [{ Source: { Type, Params }, Target: "/in" }];
  return wasmJob(SHELL, commands, { ...job, task: { InputSources, ...task } });
}

/** A shell job whose /out goes to the publisher. */
export function publishingJob(Type, Params, commands, { task, ...job } = {}) {
  const ResultPaths = [{ Name: "out", Path: "/out" }];
  return wasmJob(SHELL, commands, {
    ...job,
    task: { ResultPaths, Publisher: { Type, Params }, ...task },
  });
}

export const onNode = (name) => ({ Constraints: [{ Key: "name", Operator: "=", Values: [name] }] });
