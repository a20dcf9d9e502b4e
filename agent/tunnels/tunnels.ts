import { DunlinError, messageOf } from "../../core/base/errors.ts";
import { TUNNELS_MAX, type TunnelRequest, tunnelPath } from "../../core/model/tunnel.ts";
import type { Platform } from "../../core/platform/platform.ts";
import type { TunnelStream } from "../../core/remote/tunnel-stream.ts";
import type { HttpsClient } from "../link/https-client.ts";
import type { Meter } from "../link/meter.ts";
import { DeviceFiles, type DeviceFilesOptions } from "./device-files.ts";
import { type ForwardRules, forward } from "./forward.ts";

/** A TLS handshake and a websocket's headers take about this much, which the meter can't see. */
const OPENING_BYTES = 4000;

export interface TunnelsOptions extends Platform, ForwardRules, DeviceFilesOptions {
  https: HttpsClient;
  meter: Meter;
}

/** Opens the tunnels that the orchestrator asks for, within what the device's owner allows. */
export class Tunnels {
  readonly #options: TunnelsOptions;
  readonly #files: DeviceFiles;
  /** A tunnel is absent while it is being dialled. */
  readonly #open = new Map<string, TunnelStream | undefined>();
  #isClosed = false;

  constructor(options: TunnelsOptions) {
    this.#options = options;
    this.#files = new DeviceFiles(options);
  }

  /** A refusal travels through the tunnel too. A request that is repeated opens nothing more. */
  async open(tunnelId: string, request: TunnelRequest): Promise<void> {
    const { https, clock, logger } = this.#options;
    const open = this.#open;
    if (open.has(tunnelId) || open.size >= 2 * TUNNELS_MAX.node) return;
    open.set(tunnelId, undefined);
    const tunnel = await https.dialTunnel(tunnelPath(tunnelId), clock).catch((error: unknown) => {
      logger.warn({ error: messageOf(error) }, "Could not open a tunnel");
    });
    if (!tunnel || tunnel.destroyed) return void open.delete(tunnelId);
    open.set(
      tunnelId,
      tunnel.once("close", () => open.delete(tunnelId)),
    );
    if (this.#isClosed) return this.close();
    await this.#serve(tunnel, request).catch((error: Error) => tunnel.destroy(error));
  }

  close(): void {
    this.#isClosed = true;
    for (const tunnel of this.#open.values()) tunnel?.destroy(new Error("the agent has stopped"));
  }

  async #serve(tunnel: TunnelStream, request: TunnelRequest): Promise<void> {
    const { meter, nodeName, logger } = this.#options;
    tunnel.onBytes = (bytes) => {
      const why = meter.hasBudget && meter.whyExhausted;
      if (why)
        throw new DunlinError("Forbidden", `${nodeName} ${why}`, "Raise its --monthly-budget.");
      meter.add(bytes);
    };
    tunnel.onBytes(OPENING_BYTES);
    logger.info({ ...request }, "Opened a tunnel");
    if (request.kind === "forward" || request.kind === "task-port")
      return forward(tunnel, request, this.#options);
    return this.#files.serve(tunnel, request);
  }
}
