import { once } from "node:events";
import { fstatSync } from "node:fs";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { pipeline } from "node:stream/promises";
import { causeOf, DunlinError, invalid, messageOf } from "../../core/base/errors.ts";
import { authorityOf } from "../../core/model/net/domains.ts";
import { openStdinPipe } from "../../core/platform/runtime.ts";
import { splice } from "../../core/platform/splice.ts";
import type { DunlinClient } from "../client/client.ts";
import type { ForwardTarget } from "../client/inputs.ts";
import { retryRequest } from "../client/retry.ts";
import { type ForwardSpec, parseJobSpec, parseNodeSpec } from "../input/forward-spec.ts";
import type { ClientFlags } from "../settings/options.ts";
import { exitCodeFor } from "../terminal/exit-codes.ts";
import { print, printError } from "../terminal/print.ts";
import { clientFor } from "./connect.ts";

/** A connection waits for about half a minute while a service moves to another node. */
const MOVE = { backoff: { firstMs: 100, maxMs: 2000 }, failuresMax: 20 };

interface ForwardFlags extends Omit<ClientFlags, "output"> {
  job?: string;
  node?: string;
  stdio?: boolean;
}

type Forward = Pick<ForwardSpec, "local"> & { target: ForwardTarget };

export async function forward(words: string[], flags: ForwardFlags): Promise<void> {
  const client = clientFor(flags);
  const forwards = forwardsIn(words, flags);
  if (flags.stdio) {
    const [only] = forwards;
    if (!only || forwards.length > 1 || only.local.port !== undefined)
      throw invalid("--stdio takes one address, and no local port", "Write it like 127.0.0.1:22.");
    return carryStandardStreams(await open(client, only.target));
  }
  const checks = await Promise.all(forwards.map(({ target }) => client.checkForward(target)));
  const servers: Server[] = [];
  try {
    for (const { local, target } of forwards) servers.push(await listen(local, client, target));
  } catch (error) {
    for (const server of servers) server.close();
    throw error;
  }
  for (const [index, server] of servers.entries()) {
    const { address: host, port } = server.address() as AddressInfo;
    const { NodeID, Address } = checks[index] ?? {};
    const far = flags.job ? `the job ${flags.job}, now on ${NodeID}` : `${Address} on ${NodeID}`;
    print(`Forwarding ${authorityOf({ host, port })} to ${far}`);
  }
}

function forwardsIn(words: string[], { job, node: only }: ForwardFlags): Forward[] {
  if (job !== undefined)
    return (words.length > 0 ? words : ["0"]).map(parseJobSpec).map(({ local, remote }) => ({
      local: { ...local, port: local.port || undefined },
      target: { job, port: remote, node: only },
    }));
  const [node, ...specs] = only === undefined ? words : [only, ...words];
  if (node === undefined || specs.length === 0)
    throw invalid(
      "Name a node and a port, or a job",
      "Write `dunlin forward pi-7 8080:127.0.0.1:80`, or `dunlin forward --job web 8080`.",
    );
  return specs
    .map(parseNodeSpec)
    .map(({ local, remote = "" }) => ({ local, target: { node, to: remote } }));
}

function open(client: DunlinClient, target: ForwardTarget): Promise<Duplex> {
  const shouldRetry = (error: unknown, failures: number): boolean =>
    "job" in target &&
    error instanceof DunlinError &&
    error.code === "ServiceUnavailable" &&
    failures < MOVE.failuresMax;
  return retryRequest({ backoff: MOVE.backoff, shouldRetry }, () => client.forward(target));
}

async function listen(
  { host, port = 0 }: Forward["local"],
  client: DunlinClient,
  target: ForwardTarget,
): Promise<Server> {
  let lastProblem = "";
  // A browser's connections all fail for the same reason, which is shown once.
  const report = (error: unknown): void => {
    if (!(error instanceof DunlinError) || messageOf(error) === lastProblem) return;
    lastProblem = error.message;
    printError(error);
  };
  async function carry(socket: Socket): Promise<void> {
    socket.on("error", () => socket.destroy());
    try {
      splice(socket, (await open(client, target)).on("error", report));
      lastProblem = "";
    } catch (error) {
      report(error);
      socket.destroy();
      // No later connection could succeed.
      if (error instanceof DunlinError && error.code === "Unauthorized")
        process.exit(exitCodeFor(error));
    }
  }
  const server = createServer({ allowHalfOpen: true, noDelay: true }, carry);
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    throw new DunlinError(
      "ResourceInUse",
      `Can't listen on ${authorityOf({ host, port })} (${causeOf(error)})`,
      "Choose another local port, or leave it out to get a free one.",
    );
  });
  return server;
}

/** Ends once the far side has, since a caller such as ssh keeps the standard input open. */
async function carryStandardStreams(tunnel: Duplex): Promise<void> {
  const stdin =
    process.stdin.isTTY || fstatSync(0).isFile() ? process.stdin : await openStdinPipe();
  stdin.pipe(tunnel);
  await pipeline(tunnel, process.stdout, { end: false }).finally(() => {
    stdin.destroy();
    tunnel.end();
  });
}
