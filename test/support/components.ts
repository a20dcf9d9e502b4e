import { existsSync, readFileSync } from "node:fs";
import { available, fromRoot } from "./environment.ts";

const PATHS = {
  callApi: "wasm-examples/components/call-api/call-api.wasm",
  service: "wasm-examples/components/service/service.wasm",
  script: "test/guests/script.component.wasm",
  shell: "test/guests/shell.component.wasm",
  adapter:
    "wasm-examples/components/node_modules/@bytecodealliance/jco/lib/wasi_snapshot_preview1.command.wasm",
};

const HANDLER_PATHS = {
  rustService: "wasm-examples/components/rust-service/rust-service.wasm",
  forgetful: "test/guests/forgetful.component.wasm",
};

const areBuilt = (paths) => Object.values(paths).every((path) => existsSync(fromRoot(path)));

export const hasComponents = available(
  "the components that `npm run build:components` makes",
  areBuilt(PATHS),
);

export const hasHandlers = available(
  "the handlers that `npm run build:components` makes after wasm-examples/build-native.sh",
  areBuilt(HANDLER_PATHS),
);

export const componentPath = (name) => fromRoot(PATHS[name] ?? HANDLER_PATHS[name]);
export const component = (name) => readFileSync(componentPath(name));

/** A component from the text format, which needs nothing to have been built. */
export async function componentOf(text) {
  const { parse } = await import("@bytecodealliance/jco-transpile/wasm-tools");
  return parse(`(component ${text})`);
}

/** A command whose `run` has that body, in a core module with those declarations. */
export const commandOf = (body, declarations = "", more = "") =>
  componentOf(`${more}
    (core module $main ${declarations} (func (export "run") (result i32) ${body}))
    (core instance $main (instantiate $main))
    (func $run (result (result)) (canon lift (core func $main "run")))
    (instance $command (export "run" (func $run)))
    (export "wasi:cli/run@0.2.0" (instance $command))`);
