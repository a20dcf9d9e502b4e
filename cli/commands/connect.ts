import { DunlinClient } from "../client/client.ts";
import { readUserText } from "../input/user-files.ts";
import type { ClientFlags } from "../settings/options.ts";

export function clientFor(flags: Omit<ClientFlags, "output">): DunlinClient {
  const { api, apiPort, apiCa, apiTimeout: timeoutMs, token, namespace, jobVersion } = flags;
  const ca = apiCa === undefined ? undefined : caReader(apiCa);
  const url = api ?? `http://127.0.0.1:${apiPort}`;
  return new DunlinClient(url, { namespace, jobVersion, token, ca, timeoutMs });
}

/** Reads the file once, at the first request, so that only `--api-ca` loads the text decoder. */
function caReader(path: string): () => Promise<string> {
  let pem: Promise<string> | undefined;
  return () => (pem ??= readUserText(path, "Give --api-ca the path of a certificate in PEM."));
}
