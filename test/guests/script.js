// A component for tests. As a command it runs its argument as JavaScript, and as a handler its variable HANDLER.
import * as environment from "wasi:cli/environment@0.2.12";
import { exit, exitWithCode } from "wasi:cli/exit@0.2.12";
import { getDirectories } from "wasi:filesystem/preopens@0.2.12";
import { instanceNetwork } from "wasi:sockets/instance-network@0.2.12";
import { resolveAddresses } from "wasi:sockets/ip-name-lookup@0.2.12";
import { createTcpSocket } from "wasi:sockets/tcp-create-socket@0.2.12";
import { createUdpSocket } from "wasi:sockets/udp-create-socket@0.2.12";

// jco leaves out the class of a resource that has no methods, and its bindings then miss it.
instanceNetwork.constructor("globalThis.import_network_0_2_12$Network = class {}")();

const AsyncFunction = (async () => {}).constructor;

/** Tries again for as long as the call would block. */
function awaiting(resource, call) {
  for (;;) {
    try {
      return call();
    } catch (error) {
      if (error.payload !== "would-block") throw error;
      const pollable = resource.subscribe();
      pollable.block();
      pollable[Symbol.dispose ?? Symbol.for("dispose")]();
    }
  }
}

function evaluate(code, request) {
  const scope = {
    request,
    env: Object.fromEntries(environment.getEnvironment()),
    exitWithCode,
    getDirectories,
    network: instanceNetwork(),
    resolveAddresses,
    createTcpSocket,
    createUdpSocket,
    awaiting,
    loopback: (port) => ({ tag: "ipv4", val: { address: [127, 0, 0, 1], port: Number(port) } }),
    bytes: (text) => new TextEncoder().encode(text),
    text: (bytes) => new TextDecoder().decode(bytes),
  };
  return new AsyncFunction(...Object.keys(scope), code)(...Object.values(scope));
}

export const run = {
  async run() {
    try {
      await evaluate(environment.getArguments()[1]);
    } catch (error) {
      console.log(error.payload ?? error.message);
      exit({ tag: "err" });
    }
  },
};

addEventListener("fetch", (event) => {
  const { HANDLER } = Object.fromEntries(environment.getEnvironment());
  event.respondWith(evaluate(HANDLER, event.request));
});
