import { readFile } from "node:fs/promises";
import { DunlinError } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import { DEFAULT_STALL_MS, Http, readBytes } from "../../core/remote/http.ts";
import { Outbound } from "../../core/remote/outbound.ts";
import { proxySettingsIn } from "../../core/remote/proxy-rules.ts";
import { refusalFor } from "../../core/remote/refusals.ts";
import { follow, publicPartOf } from "../../core/remote/web.ts";
import { readError } from "./user-files.ts";

/** `bytesMax` limits a download. The label names the source without its credentials. */
export async function readFileOrUrl(
  source: string,
  bytesMax: number,
  hint: string,
): Promise<{ bytes: Buffer; label: string }> {
  if (!/^https?:\/\//.test(source) || !URL.canParse(source)) {
    const bytes = await readFile(source).catch((error: unknown) => {
      throw readError(source, error, hint);
    });
    return { bytes, label: source };
  }
  const url = new URL(source);
  const label = publicPartOf(url);
  const http = new Http({
    stallMs: DEFAULT_STALL_MS,
    outbound: new Outbound(proxySettingsIn(process.env)),
  });
  try {
    const reply = await follow(http, { method: "GET", url, signal: new AbortController().signal });
    if (reply.status === 200) return { bytes: await readBytes(reply, bytesMax), label };
    reply.discard();
    throw refusalFor(reply, label);
  } catch (error) {
    throw error instanceof RunError
      ? new DunlinError("BadRequest", error.message, error.failure.hint)
      : error;
  }
}
