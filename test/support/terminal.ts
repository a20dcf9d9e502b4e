import { available, outputOf } from "./environment.ts";
import { CLI, launch } from "./processes.ts";

export const hasTerminal = available(
  "util-linux's script",
  outputOf("script", "--version")?.includes("util-linux"),
);

const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;

/** Runs a program on a pseudo-terminal. All that it shows comes as `stdout`. */
function onTerminal(words, { env, ...options } = {}) {
  return launch(["script", "-qec", `exec ${words.map(quoted).join(" ")}`, "/dev/null"], {
    env: { SHELL: "/bin/sh", TERM: "xterm", NO_COLOR: "", ...env },
    ...options,
  });
}

export const dunlinOnTerminal = (api, args, env) =>
  onTerminal([process.execPath, CLI, ...args], { env: { DUNLIN_API: api.url, ...env } });
