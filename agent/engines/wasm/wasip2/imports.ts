import { RunError } from "../../../../core/base/failure.ts";
import { quote } from "../../../../core/base/messages.ts";
import { PYTHON_HOST } from "../../../../core/model/task/engines/python.ts";
import type { RunRequest } from "../runner-protocol.ts";
import type { Wasi } from "../wasip1/wasi.ts";
import type { Family } from "./addresses.ts";
import { filesystemImports } from "./filesystem.ts";
import { Fields } from "./http-fields.ts";
import { IncomingRequest, OutgoingResponse, ResponseOutparam } from "./http-incoming.ts";
import { FutureTrailers, IncomingBody } from "./http-incoming-body.ts";
import {
  FutureIncomingResponse,
  handle,
  IncomingResponse,
  OutgoingRequest,
  RequestOptions,
} from "./http-outgoing.ts";
import { OutgoingBody } from "./http-outgoing-body.ts";
import { httpErrorOf } from "./http-values.ts";
import { ResolveAddressStream } from "./name-lookup.ts";
import { Pollable, poll } from "./poll.ts";
import { processImports } from "./process.ts";
import { pythonHost } from "./python-host.ts";
import { InputStream, OutputStream, StreamFailure } from "./streams.ts";
import { TcpSocket } from "./tcp.ts";
import { IncomingDatagramStream, OutgoingDatagramStream, UdpSocket } from "./udp.ts";

/** This resource grants nothing, because the agent checks each address. */
class Network {}

const STATIC_INTERFACES = {
  "wasi:io/error": { Error: StreamFailure },
  "wasi:io/poll": { Pollable, poll },
  "wasi:io/streams": { InputStream, OutputStream },
  "wasi:http/outgoing-handler": { handle },
  "wasi:http/types": {
    Fields,
    FutureIncomingResponse,
    FutureTrailers,
    IncomingBody,
    IncomingRequest,
    IncomingResponse,
    OutgoingBody,
    OutgoingRequest,
    OutgoingResponse,
    RequestOptions,
    ResponseOutparam,
    httpErrorCode: ({ cause }: StreamFailure) => httpErrorOf(cause),
  },
  "wasi:sockets/network": { Network },
  "wasi:sockets/instance-network": { instanceNetwork: () => new Network() },
  "wasi:sockets/ip-name-lookup": {
    ResolveAddressStream,
    resolveAddresses: (_network: Network, name: string) => new ResolveAddressStream(name),
  },
  "wasi:sockets/tcp": { TcpSocket },
  "wasi:sockets/tcp-create-socket": { createTcpSocket: (family: Family) => new TcpSocket(family) },
  "wasi:sockets/udp": { UdpSocket, IncomingDatagramStream, OutgoingDatagramStream },
  "wasi:sockets/udp-create-socket": { createUdpSocket: (family: Family) => new UdpSocket(family) },
};

/** The interfaces whose functions belong to one run. Their classes are the same for every run. */
export type RunInterfaces = Record<string, object>;

export function interfacesOf({ guest, hasRoot }: Wasi, request: RunRequest): RunInterfaces {
  return {
    [PYTHON_HOST.name]: pythonHost(guest, request),
    ...processImports(guest, request),
    ...filesystemImports(guest, hasRoot),
  };
}

type Call = (...args: never[]) => unknown;

/**
 * All of WASI 0.2 for one instance. Reading any other name throws `MissingImport`. With `forward`,
 * the instance can go on to use another run's interfaces.
 */
export function importsFor(
  ofRun: RunInterfaces,
  forward?: (select: (ofRun: RunInterfaces) => Call) => Call,
): object {
  const forwarded = mapValues(ofRun, (members, name) =>
    mapValues(members as object, (member, key) => {
      const isClass = /^[A-Z]/.test(key);
      return isClass || !forward ? member : forward((each) => Reflect.get(each[name] ?? {}, key));
    }),
  );
  const interfaces = { ...STATIC_INTERFACES, ...forwarded };
  const guarded = Object.entries(interfaces).map(([name, members]) => [
    name,
    orMissing(mapValues(members, withoutInherited), (member) => `${quote(member)} from ${name}`),
  ]);
  return orMissing(Object.fromEntries(guarded), quote);
}

/** Hides inherited members. jco reads any member that a component names, and could reach `Function`. */
function withoutInherited(member: unknown): unknown {
  if (typeof member !== "function") return member;
  return new Proxy(member, {
    get: (_member, key): unknown =>
      typeof key === "symbol" || Object.hasOwn(member, key) ? Reflect.get(member, key) : undefined,
  });
}

function mapValues(table: object, change: (value: unknown, name: string) => unknown): object {
  return Object.fromEntries(
    Object.entries(table).map(([name, value]) => [name, change(value, name)]),
  );
}

function orMissing(table: object, describe: (name: string) => string): object {
  return new Proxy(table, {
    get(_table, name: string): unknown {
      if (Object.hasOwn(table, name)) return Reflect.get(table, name);
      throw new RunError(
        "MissingImport",
        `EntryModule imports ${describe(name)}, which nothing provides`,
        "Dunlin provides the worlds wasi:cli/command and wasi:http/proxy of WASI 0.2. Compose anything else into the component.",
      );
    },
  });
}
