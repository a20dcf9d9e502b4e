import { DunlinClient } from "../client/client.ts";
import { readUserText } from "../input/user-files.ts";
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
  const ca = apiCa === undefined ? undefined : caReader(apiCa);
  return new DunlinClient(api ?? `http://127.0.0.1:${apiPort}`, {
    namespace,
    jobVersion,
    token,
    ca,
    timeoutMs: apiTimeout,
  });
}

/** Reads the file once, at the first request, so that only `--api-ca` loads the text decoder. */
function caReader(path: string): () => Promise<string> {
  let pem: Promise<string> | undefined;
  return () => (pem ??= readUserText(path, "Give --api-ca the path of a certificate in PEM."));
}
