import { randomUUID } from "node:crypto";
import type { CID } from "multiformats/cid";
import { RunError } from "../../base/failure.ts";
import type { Chunks } from "../../base/frames.ts";
import { KiB } from "../../base/units.ts";
import type { ArchiveEntry, Entries } from "../../platform/tree-entries.ts";
import { type Http, type Reply, type Request, readBytes } from "../http.ts";
import { brokenTransfer, refusalFor } from "../refusals.ts";
import { BLOCK_BYTES_MAX, type BlockSource, missingCid } from "./blocks.ts";

const MESSAGE_BYTES_MAX = 64 * KiB;
const PROBE_MS_MAX = 5000;
const DETAIL_LENGTH_MAX = 300;

const ADDRESS_HINT =
  "Check --ipfs-api: it takes Kubo's RPC port, usually 5001, with no API.Authorizations.";

/** Kubo's RPC API. */
export class Kubo implements BlockSource {
  readonly #http: Http;
  readonly #address: string;

  constructor(http: Http, address: string) {
    this.#http = http;
    this.#address = address.replace(/\/api\/v0$/, "");
  }

  async isUp(): Promise<boolean> {
    const signal = AbortSignal.timeout(PROBE_MS_MAX);
    const reply = await this.#call("version", {}, { signal })
      .then(readJson)
      .catch(() => undefined);
    return typeof reply?.Version === "string";
  }

  async block(cid: CID, signal: AbortSignal): Promise<Uint8Array> {
    const reply = await this.#call("block/get", { arg: `${cid}` }, { signal });
    const block = await readBytes(reply, BLOCK_BYTES_MAX);
    checkEnd(reply);
    return block;
  }

  /** How much of a DAG this Kubo has without asking its peers, from 0 to 1. */
  async ratioHeld(cid: CID, signal: AbortSignal): Promise<number> {
    const query = { arg: `/ipfs/${cid}`, "with-local": "true", offline: "true" };
    const { Local, SizeLocal, CumulativeSize } = await readJson(
      await this.#call("files/stat", query, { signal }),
    );
    return Local ? 1 : Math.min(1, Number(SizeLocal) / Number(CumulativeSize)) || 0;
  }

  /** Adds and pins the entries as one directory, and gives its CID. */
  async add(
    entries: () => Entries,
    signal: AbortSignal,
    watched: (form: Chunks) => Chunks,
  ): Promise<string> {
    const boundary = randomUUID();
    const query = {
      "wrap-with-directory": "true",
      "cid-version": "1",
      pin: "true",
      // This option changes the CIDs of files, so it is set only for a tree with an executable.
      ...((await hasExecutable(entries())) && { "preserve-mode": "true" }),
    };
    const reply = await this.#call("add", query, {
      headers: { "content-type": `multipart/form-data; boundary=${boundary}` },
      body: { read: () => watched(formOf(entries(), boundary)) },
      signal,
    });
    // Kubo sends a line for each entry. The last is for the wrapping directory, which has no name.
    let tail = "";
    for await (const chunk of reply.body)
      tail = (tail + Buffer.from(chunk)).slice(-MESSAGE_BYTES_MAX);
    // Kubo reports the directory's CID before it has stored and pinned the directory.
    checkEnd(reply);
    const { Name, Hash } = parseObject(tail.trim().split("\n").at(-1) ?? "");
    if (Name === "" && typeof Hash === "string") return Hash;
    throw brokenTransfer(reply.url, "Kubo did not finish adding the result");
  }

  async #call(
    command: string,
    query: Record<string, string>,
    request: Pick<Request, "headers" | "body" | "signal">,
  ): Promise<Reply> {
    const url = new URL(`${this.#address}/api/v0/${command}?${new URLSearchParams(query)}`);
    const reply = await this.#http.send({ ...request, method: "POST", url }).catch((error) => {
      throw query.arg ? explainStall(error, query.arg) : error;
    });
    if (reply.status === 200) return reply;
    // Kubo answers 500 to every failed command, so only the message gives the cause. An error before
    // the command starts comes as plain text.
    const text = (await readBytes(reply, MESSAGE_BYTES_MAX)).toString();
    const detail = String(parseObject(text).Message ?? text.trim()).slice(0, DETAIL_LENGTH_MAX);
    const { status } = reply;
    if (query.arg && status === 500 && /not found|could not find/.test(detail))
      throw missingCid(query.arg, "by Kubo");
    if (query.arg && detail.includes("blocked and cannot be provided")) {
      const hint = "Take it off that Kubo's denylist, or use another.";
      throw new RunError("NotFound", `The CID ${query.arg} is blocked by Kubo`, hint);
    }
    const hint = [401, 403, 404, 405].includes(status) ? ADDRESS_HINT : undefined;
    throw refusalFor(reply, `Kubo's ${command}`, { detail: detail || undefined, hint });
  }
}

/** Once Kubo has begun a 200, it can report an error only after the body. */
function checkEnd(reply: Reply): void {
  const problem = reply.trailer("x-stream-error");
  if (problem) throw brokenTransfer(reply.url, problem);
}

/** A Kubo that is online never reports a CID as missing: it keeps asking its peers. */
function explainStall(error: unknown, cid: string): unknown {
  if (!(error instanceof RunError) || error.failure.code !== "TransferStalled") return error;
  const hint = "Kubo may have found no peer that has it. Check the CID, or raise --stall-timeout.";
  return new RunError("TransferStalled", `${error.message}, waiting for the CID ${cid}`, hint);
}

function isExecutable({ content, mode = 0 }: ArchiveEntry): boolean {
  return content !== undefined && (mode & 0o111) !== 0;
}

async function hasExecutable(entries: Entries): Promise<boolean> {
  for await (const entry of entries) if (isExecutable(entry)) return true;
  return false;
}

async function* formOf(entries: Entries, boundary: string): AsyncGenerator<Uint8Array> {
  for await (const entry of entries) {
    const { name, content, linkTarget } = entry;
    const field = isExecutable(entry) ? "file?mode=0755" : "file";
    const type = content ? "octet-stream" : linkTarget ? "symlink" : "x-directory";
    const head = [
      `--${boundary}`,
      `Content-Disposition: form-data; name="${field}"; filename="${encodeURIComponent(name)}"`,
      `Content-Type: application/${type}`,
    ];
    yield Buffer.from(`${head.join("\r\n")}\r\n\r\n`);
    yield* content?.read() ?? [Buffer.from(linkTarget ?? "")];
    yield Buffer.from("\r\n");
  }
  yield Buffer.from(`--${boundary}--\r\n`);
}

async function readJson(reply: Reply): Promise<Record<string, unknown>> {
  return parseObject((await readBytes(reply, MESSAGE_BYTES_MAX)).toString());
}

function parseObject(text: string): Record<string, unknown> {
  try {
    return { ...JSON.parse(text) };
  } catch {
    return {};
  }
}
