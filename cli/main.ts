#!/usr/bin/env node
import { CommanderError } from "commander";
import { codeOf } from "../core/base/errors.ts";
import { ignoreFetchLoadError } from "../core/platform/runtime.ts";
import { createProgram } from "./program/program.ts";
import { exitCodeFor } from "./terminal/exit-codes.ts";
import { printError } from "./terminal/print.ts";

// A closed pipe, as in `dunlin job logs | head`, is not an error.
process.stdout.on("error", (error) =>
  process.exit(codeOf(error) === "EPIPE" ? (process.exitCode ?? 0) : 1),
);
ignoreFetchLoadError();

try {
  await createProgram(process.argv[2]).parseAsync(process.argv);
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else {
    printError(error);
    const isDaemon = ["up", "orchestrator", "agent"].includes(process.argv[2] ?? "");
    process.exitCode = isDaemon ? 1 : exitCodeFor(error);
  }
}
