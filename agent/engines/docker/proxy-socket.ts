import { mkdir, open, rm } from "node:fs/promises";
import type { Cleanup } from "../../../core/platform/cleanup.ts";
import { serveProxy } from "../../egress/proxy.ts";
import type { EngineRun } from "../engine.ts";
import { PROXY_SOCKET_NAME } from "./helpers.ts";

/** Serves the run's proxy, and gives the directory that its socket is in. */
export async function openProxy({ workspace, gate }: EngineRun, cleanup: Cleanup): Promise<string> {
  const directory = workspace.pathOf("egress");
  await mkdir(directory, { recursive: true });
  // By descriptor, since a socket's path has room for only about a hundred bytes.
  const path = `/proc/self/fd/${cleanup.add(await open(directory)).fd}/${PROXY_SOCKET_NAME}`;
  await rm(path, { force: true });
  cleanup.add(await serveProxy(path, gate));
  return directory;
}
