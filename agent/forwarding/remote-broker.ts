import { connect as connectTcp, isIP, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { connect as connectTls, createSecureContext, type SecureContext } from "node:tls";
import { codeOf, messageOf } from "../../core/base/errors.ts";
import { brokerAddressOf } from "../../core/model/net/broker-url.ts";
import type { Destination } from "../../core/model/net/domains.ts";
import type { BrokerCredentials } from "../../core/model/trigger.ts";
import { withDeadline } from "../../core/platform/clock.ts";
import type { Platform } from "../../core/platform/platform.ts";
import { jitteredMs } from "../../core/platform/retry.ts";
import { resolveBehindProxy, resolveHost } from "../../core/remote/names.ts";
import { DIRECT, type Outbound } from "../../core/remote/outbound.ts";
import { type AddressPolicy, AddressRefused } from "../egress/address-policy.ts";
import type { Meter } from "../link/meter.ts";
import { type Endpoint, whenReady } from "../site/endpoint.ts";
import { Outlet } from "../site/outlet.ts";

const BID_LOOKUP_MS_MAX = 3000;
const BACKOFF = { firstMs: 500, maxMs: 30_000 };

/** The node's rules for connections that jobs ask for. */
export interface RemoteAccess extends Pick<Platform, "clock" | "random"> {
  addresses: AddressPolicy;
  outbound?: Outbound;
  meter?: Meter;
  stallMs: number;
}

/** A broker that a job names. */
export class RemoteBroker {
  readonly #url: string;
  readonly #access: RemoteAccess;
  readonly #endpoint: Endpoint;

  /** The credentials must have their secrets resolved. */
  constructor(url: string, credentials: BrokerCredentials | undefined, access: RemoteAccess) {
    this.#url = url;
    this.#access = access;
    this.#endpoint = endpointOf(url, credentials ?? {}, access);
  }

  /** A phrase to follow the node's name. A name that does not resolve now may do so later. */
  async whyForbidden(): Promise<string | undefined> {
    const signal = AbortSignal.timeout(BID_LOOKUP_MS_MAX);
    return vettedAddresses(brokerAddressOf(this.#url), this.#access, signal).then(
      () => undefined,
      (error: unknown) => (error instanceof AddressRefused ? error.reason : undefined),
    );
  }

  openOutlet(onState: (problem: string | undefined) => void): Outlet {
    return new Outlet(this.#endpoint, onState);
  }

  /** Publishes over a connection of its own, for a job that sends one message. */
  async publish(...message: Parameters<Outlet["send"]>): Promise<void> {
    const outlet = this.openOutlet(() => {});
    await outlet.send(...message).finally(() => outlet.close());
  }
}

function endpointOf(url: string, credentials: BrokerCredentials, access: RemoteAccess): Endpoint {
  const { clock, random, meter, stallMs } = access;
  const { isSecure, ...destination } = brokerAddressOf(url);
  const open = async (signal: AbortSignal): Promise<Duplex> => {
    const context = isSecure ? secureContextFor(credentials, access) : undefined;
    const plain = await dial(destination, access, signal);
    const { host } = destination;
    const servername = isIP(host) ? undefined : host;
    const socket = isSecure
      ? connectTls({ socket: plain, host, servername, secureContext: context })
      : plain;
    if (meter) count(socket, meter);
    return isSecure ? whenReady(socket, "secureConnect", signal).catch(explainTls) : socket;
  };
  return {
    name: `the broker ${new URL(url).host}`,
    login: { username: credentials.Username, password: credentials.Password },
    isNear: false,
    stallMs,
    open: (signal) => withDeadline(clock, { afterMs: stallMs, signal, reason: noAnswer }, open),
    retryMs: (failures) => jitteredMs(BACKOFF, failures, random),
    whyPaused() {
      const reason = meter?.hasBudget ? meter.whyExhausted : undefined;
      return reason && `the node ${reason}`;
    },
  };
}

/**
 * Returns the addresses to dial, of which there are none behind a proxy.
 * @throws an `AddressRefused` if the node's rules forbid one of the host's addresses.
 */
async function vettedAddresses(
  destination: Destination,
  { addresses, outbound = DIRECT }: RemoteAccess,
  signal: AbortSignal,
): Promise<string[]> {
  const proxy = outbound.proxyFor(destination);
  const found = await (proxy ? resolveBehindProxy : resolveHost)(destination.host, signal);
  addresses.vet(destination.host, found);
  return proxy ? [] : found;
}

/** Without a proxy, only the vetted addresses are dialled, so DNS rebinding can't bypass the check. */
async function dial(
  destination: Destination,
  access: RemoteAccess,
  signal: AbortSignal,
): Promise<Socket> {
  const found = await vettedAddresses(destination, access, signal).catch((error: unknown) => {
    throw error instanceof AddressRefused ? new Error(`the node ${error.reason}`) : error;
  });
  const tunnel = access.outbound?.tunnelTo(destination, signal);
  if (tunnel) return tunnel;
  let lastError: unknown;
  for (const host of found) {
    // An address that swallows packets must leave time for the others.
    const deadline = { afterMs: access.stallMs / found.length, signal, reason: noAnswer };
    try {
      return await withDeadline(access.clock, deadline, (each) =>
        whenReady(connectTcp({ host, port: destination.port, noDelay: true }), "connect", each),
      );
    } catch (error) {
      signal.throwIfAborted();
      lastError = error;
    }
  }
  throw lastError;
}

function secureContextFor(
  { CA: ca, Certificate: cert, Key: key }: BrokerCredentials,
  { outbound = DIRECT }: RemoteAccess,
): SecureContext | undefined {
  if (!ca && !cert) return outbound.trust.secureContext;
  try {
    return createSecureContext({ ca: ca ?? outbound.cas, cert, key });
  } catch (error) {
    throw new Error(
      `the job's Certificate and Key must be a matching pair in PEM, with no passphrase (${codeOf(error)})`,
    );
  }
}

function noAnswer(): Error {
  return new Error("it does not answer");
}

function explainTls(error: unknown): never {
  if (!/CERT|UNABLE_TO_VERIFY/.test(codeOf(error) ?? "")) throw error;
  throw new Error(
    `its certificate is not trusted (${messageOf(error)}). Check the clock, and Credentials.CA`,
  );
}

function count(socket: Socket, meter: Meter): void {
  let counted = 0;
  const collect = (): void => {
    const bytes = Math.max(counted, socket.bytesRead + (socket.bytesWritten ?? 0));
    meter.add(bytes - counted);
    counted = bytes;
  };
  const following = meter.follow(collect);
  socket.once("close", () => {
    collect();
    void following.close();
  });
}
