import { connect, type Server } from "node:net";
import { bareHost } from "../../core/base/hosts.ts";
import type { Cleanup } from "../../core/platform/cleanup.ts";
import type { Endpoints } from "../../core/protocol/enrolment.ts";
import { splice } from "../http/forwarding.ts";
import { listen } from "../http/listen.ts";
import { FLEET_PORT, PortBudget } from "../http/port-budget.ts";
import { bindingFor, portOf, urlOf } from "../http/ports.ts";
import { createSharedPort, type SocketHandler } from "../http/shared-port.ts";
import type { Ports, ServerOptions } from "../server-options.ts";

/** The ports on which devices reach the orchestrator: one each for HTTPS and MQTT, or one for both. */
export class FleetPorts {
  readonly #options: ServerOptions;
  readonly #https: Server;
  /** Absent if devices use an external broker. */
  readonly #mqtt: Server | undefined;

  constructor(options: ServerOptions, https: Server, broker: Server | undefined) {
    const isShared = options.httpsPort !== 0 && options.httpsPort === options.mqttPort;
    const httpsBudget = new PortBudget(FLEET_PORT, options.clock);
    const mqttBudget = isShared ? httpsBudget : new PortBudget(FLEET_PORT, options.clock);
    const shared = isShared
      ? createSharedPort({
          https: handlerFor(https),
          broker: broker
            ? handlerFor(broker)
            : relayTo(new URL(String(options.broker)), mqttBudget),
        })
      : undefined;
    this.#options = options;
    this.#https = shared ?? https;
    this.#mqtt = shared ?? broker;
    httpsBudget.limitConnections(this.#https);
    httpsBudget.limitRequests(https);
    if (broker && !shared) mqttBudget.limitConnections(broker);
    // The broker finishes a handshake only with a client that has a certificate of this fleet.
    broker?.on("secureConnection", (socket) => mqttBudget.handOver(socket));
  }

  async open(cleanup: Cleanup): Promise<void> {
    const { advertise, mqttPort, httpsPort } = this.#options;
    const host = bindingFor(advertise);
    if (this.#mqtt && this.#mqtt !== this.#https)
      cleanup.add(await listen(this.#mqtt, { host, port: mqttPort, flag: "--mqtt-port" }));
    cleanup.add(await listen(this.#https, { host, port: httpsPort, flag: "--https-port" }));
  }

  get numbers(): Omit<Ports, "apiPort"> {
    return {
      mqttPort: this.#mqtt ? portOf(this.#mqtt) : this.#options.mqttPort,
      httpsPort: portOf(this.#https),
    };
  }

  endpointsAt(host: string): Endpoints {
    return {
      httpsUrl: urlOf("https", host, this.#https),
      brokerUrl: this.#mqtt ? urlOf("mqtts", host, this.#mqtt) : String(this.#options.broker),
    };
  }
}

function handlerFor(server: Server): SocketHandler {
  return (socket) => void server.emit("connection", socket);
}

/** TLS is not terminated here, so the broker sees each node's own certificate. */
function relayTo({ hostname, port }: URL, budget: PortBudget): SocketHandler {
  return (socket) => {
    budget.handOver(socket);
    splice(socket, connect({ host: bareHost(hostname), port: Number(port), noDelay: true }));
  };
}
