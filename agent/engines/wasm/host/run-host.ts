import { Cleanup } from "../../../../core/platform/cleanup.ts";
import type { Clock } from "../../../../core/platform/clock.ts";
import { removeTree } from "../../../disk/workspace.ts";
import type { EngineRun } from "../../engine.ts";
import { endpointsOf, type OpenPort } from "../../ports.ts";
import type { ChannelSpec, HostCall, HostReply, Message } from "../runner-protocol.ts";
import { type Channel, Channels } from "./channels.ts";
import { requestHttp } from "./http-client.ts";
import { serveHttp } from "./http-server.ts";
import { connect, datagrams, listen, lookUp } from "./sockets.ts";
import type { Transpiler } from "./transpiler.ts";

export interface RunHostOptions {
  run: Pick<EngineRun, "gate" | "announce" | "workspace" | "signal" | "exchange" | "wallMs">;
  ports: OpenPort[];
  clock: Clock;
  transpiler: Transpiler;
  /** The level of the task's CPU reservation. */
  level: number;
  nodeLabels?(): Record<string, string>;
  /** Ends the run with `reason` as its failure. */
  kill(reason: unknown): void;
}

/** Answers one run's host calls, which do what a runner may not do itself. */
export class RunHost {
  readonly #options: RunHostOptions;
  readonly #channels: Channels;
  readonly #cleanup = new Cleanup();
  #hasAnnounced = false;
  #latest: Promise<unknown> = Promise.resolve();

  constructor(options: RunHostOptions) {
    this.#options = options;
    this.#channels = new Channels(options.clock);
  }

  /** Never throws. An error that the guest can't handle ends the run. */
  answer(message: Message<HostCall>): Promise<Message<HostReply>> {
    // A runner does not wait after a notice, so each call waits here for the one before it.
    const reply = this.#latest.then(() => this.#answer(message));
    this.#latest = reply;
    return reply;
  }

  async #answer({ head: call, bytes }: Message<HostCall>): Promise<Message<HostReply>> {
    const channels = this.#channels;
    const { run, transpiler, level, kill, nodeLabels } = this.#options;
    try {
      switch (call.op) {
        case "open":
          return {
            head: channels.open((signal) => this.#open(call.spec, signal, bytes), bytes?.length),
          };
        case "take":
          return await channels.take(call.handle, call.blocks);
        case "put":
          return { head: await channels.put(call.handle, { meta: call.meta, bytes }, call.isLast) };
        case "wait":
          return { head: { ready: await channels.wait(call.waits, call.ms) } };
        case "finish":
          await channels.put(call.handle, { meta: call.meta, bytes }, true);
          channels.close(call.handle);
          return { head: {} };
        case "close":
          channels.close(call.handle);
          return { head: {} };
        case "createTmp": {
          const path = run.workspace.newDirectory();
          // What can't be removed now is removed with the workspace.
          this.#cleanup.add({ close: () => removeTree(path).catch(() => {}) });
          return { head: { path } };
        }
        case "exchange": {
          const reply = await run.exchange?.(bytes ?? new Uint8Array(), call.waitMs);
          return { head: { wallMs: run.wallMs?.() }, bytes: Buffer.from(reply ?? "null") };
        }
        case "readNodeTable": {
          const { readNodeTable } = await import("./node-tables.ts");
          const table = nodeLabels && (await readNodeTable(call.name, nodeLabels()));
          return { head: {}, bytes: table && Buffer.from(JSON.stringify(table)) };
        }
        case "transpile": {
          const work = {
            ...call,
            source: bytes,
            level,
            cleanup: this.#cleanup,
            signal: run.signal,
          };
          return { head: { path: await transpiler.transpile(work) } };
        }
      }
    } catch (error) {
      kill(error);
      return { head: {} };
    }
  }

  close(): Promise<void> {
    this.#channels.closeAll();
    return this.#cleanup.close();
  }

  #open(spec: ChannelSpec, signal: AbortSignal, bytes: Uint8Array = new Uint8Array()): Channel {
    const { run, ports, clock, kill } = this.#options;
    const onListening = (): void => {
      if (!this.#hasAnnounced) run.announce(endpointsOf(ports));
      this.#hasAnnounced = true;
    };
    const sockets = { gate: run.gate, ports, onListening, signal };
    switch (spec.kind) {
      case "request":
        return { items: requestHttp(run.gate, spec, bytes, signal) };
      case "serve":
        return { items: serveHttp({ ...spec, ports, clock, kill, onListening }, signal) };
      case "lookup":
        return { items: lookUp(spec.name, sockets) };
      case "connect":
        return connect(spec.address, sockets);
      case "listen":
        return { items: listen(spec.address, sockets) };
      case "datagrams":
        return datagrams(spec.address, sockets);
    }
  }
}
