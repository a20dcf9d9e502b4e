import { readFileSync } from "node:fs";
import { DunlinClient } from "../client/client.ts";
import { unreadable } from "../input/user-files.ts";
import type { ClientFlags } from "../settings/options.ts";

export function clientFor({
  api,
  apiPort,
  apiCa,
  apiTimeout,
  token,
  namespace,
  jobVersion,
}: ClientFlags): DunlinClient {
  const ca = apiCa === undefined ? undefined : readCa(apiCa);
  return new DunlinClient(api ?? `http://127.0.0.1:${apiPort}`, {
    namespace,
    jobVersion,
    token,
    ca,
    timeoutMs: apiTimeout,
  });
}

function readCa(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    throw unreadable(path, error, "Give --api-ca the path of a certificate in PEM.");
  }
}
