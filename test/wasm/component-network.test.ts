import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { Channels } from "../../agent/engines/wasm/host/channels.ts";
import { PipeError } from "../../agent/engines/wasm/to-host/pipe.ts";
import { Fields } from "../../agent/engines/wasm/wasip2/http-fields.ts";
import {
  IncomingRequest,
  OutgoingResponse,
} from "../../agent/engines/wasm/wasip2/http-incoming.ts";
import { IncomingBody } from "../../agent/engines/wasm/wasip2/http-incoming-body.ts";
import { handle, OutgoingRequest } from "../../agent/engines/wasm/wasip2/http-outgoing.ts";
import { OutgoingBody } from "../../agent/engines/wasm/wasip2/http-outgoing-body.ts";
import { httpErrorOf } from "../../agent/engines/wasm/wasip2/http-values.ts";
import { NOW } from "../../agent/engines/wasm/wasip2/poll.ts";
import { systemClock } from "../../core/platform/clock.ts";
import { Http } from "../../core/remote/http.ts";
import { component, hasComponents } from "../support/components.ts";
import { runtimes, scratch } from "../support/environment.ts";
import { useSandbox } from "../support/sandbox.ts";
import { webServer } from "../support/servers.ts";

const hostOf = ({ url }) => new URL(url).host;
const only = (...sites) => ({ Type: "HTTP", Domains: sites.map(hostOf) });
const FULL = { Type: "Full" };

/** Answers in capitals, by TCP once the caller has said all, and by UDP. */
async function shouter() {
  const seen = [];
  const tcp = createServer({ allowHalfOpen: true }, (socket) => {
    seen.push("tcp");
    let said = "";
    socket.on("data", (chunk) => {
      said += chunk;
    });
    socket.on("end", () => socket.end(said.toUpperCase()));
  });
  const udp = createSocket("udp4", (bytes, { port, address }) => {
    seen.push("udp");
    udp.send(String(bytes).toUpperCase(), port, address);
  });
  await Promise.all([
    once(tcp.listen(0, "127.0.0.1"), "listening"),
    once(udp.bind(0, "127.0.0.1"), "listening"),
  ]);
  onTestFinished(() => void [tcp.close(), udp.close()]);
  const [tcpPort, udpPort] = [tcp.address().port, udp.address().port];
  return {
    seen,
    tcpPort,
    udpPort,
    byTcp: `
      const socket = createTcpSocket("ipv4");
      socket.startConnect(network, loopback(${tcpPort}));
      const [input, output] = awaiting(socket, () => socket.finishConnect());
      output.blockingWriteAndFlush(bytes("over tcp"));
      socket.shutdown("send");
      console.log(text(input.blockingRead(99n)), socket.remoteAddress().val.port);`,
    byUdp: `
      const socket = createUdpSocket("ipv4");
      socket.startBind(network, loopback(0));
      awaiting(socket, () => socket.finishBind());
      const [input, output] = socket.stream(loopback(${udpPort}));
      output.send([{ data: bytes("over udp") }]);
      input.subscribe().block();
      console.log(text(input.receive(1n)[0].data));`,
  };
}

const LOOK_UP = `
  const found = resolveAddresses(network, "localhost");
  console.log(awaiting(found, () => found.resolveNextAddress()).val.join("."));`;

/** Prints how each call ends. */
const TRY = `
  const each = (...calls) => console.log(calls.map((call) => {
    try { call(); return "ok" } catch ({ payload }) { return payload.tag ?? payload }
  }).join(" "));
  const drop = (...all) => all.forEach((one) => one[Symbol.dispose ?? Symbol.for("dispose")]());`;

/** The script is transpiled once, on the first runtime. */
const cacheDirectory = scratch();

describe.for(runtimes())("on $name", (runtime) => {
  describe.skipIf(!runtime.executable || !hasComponents)("a component", () => {
    const sandbox = useSandbox(runtime, { allowedAddresses: ["127.0.0.1"] });
    const { run } = Object.assign(sandbox, { cacheDirectory });
    const script = (code, Network) => run(component("script"), [code], { task: { Network } });

    test("reaches a listed host with its method, headers and a large body, and leaves a receipt", async () => {
      const site = await webServer(async (request, response) =>
        response.writeHead(418, { "X-Tea": "hot" }).end((await text(request)).repeat(2)),
      );
      const { stdout, sealed } = await script(
        `const reply = await fetch("${site.url}/p?q=1", { method: "PUT", headers: { "x-a": "1" }, body: "x".repeat(3e6) });
        console.log(reply.status, reply.headers.get("x-tea"), (await reply.text()).length);`,
        only(site),
      );
      expect(stdout).toBe("418 hot 6000000\n");
      expect(site.seen).toMatchObject([
        { method: "PUT", url: "/p?q=1", headers: { host: hostOf(site), "x-a": "1" } },
      ]);
      expect(sealed.outcome.receipt.hosts).toEqual([
        { host: hostOf(site), connections: 1, denials: 0, sentBytes: 3e6, receivedBytes: 6e6 },
      ]);
    });

    test("has several requests and a timer under way at once", async () => {
      const held = [];
      const site = await webServer((request, response) => {
        held.push(() => response.end(request.url));
        if (held.length === 3) for (const answer of held) answer();
      });
      const code = `
        const get = async (path) => (await fetch("${site.url}" + path)).text();
        const late = new Promise((resolve) => setTimeout(() => resolve(get("/c")), 50));
        console.log((await Promise.all([get("/a"), get("/b"), late])).join(""));`;
      expect((await script(code, only(site))).stdout).toBe("/a/b/c\n");
    });

    test("is denied any other host, also after a redirect, and is told which rule to add", async () => {
      const other = await webServer(() => {});
      const site = await webServer((_request, response) =>
        response.writeHead(302, { location: other.url }).end(),
      );
      const followed = `await fetch((await fetch("${site.url}", { redirect: "manual" })).headers.get("location"))`;
      const hint = `The task was denied ${hostOf(other)}; add "${hostOf(other)}" to Network.Domains.`;
      for (const code of [`await fetch("${other.url}")`, followed])
        expect((await script(code, only(site))).failure.hint).toBe(hint);
      expect((await script(`await fetch("${other.url}")`)).failure.hint).toContain(
        "set Network to {Type: HTTP",
      );
      expect(other.seen).toEqual([]);
    });

    test("does not take a body that was cut for a whole one", async () => {
      const site = await webServer((_request, response) =>
        response.write("half", () => response.destroy()),
      );
      const { stdout, failure } = await script(
        `console.log(await (await fetch("${site.url}")).text())`,
        only(site),
      );
      expect([stdout.includes("half"), failure?.type]).toEqual([
        false,
        expect.stringMatching(/NonZeroExit|TaskError/),
      ]);
    });

    test("does not have a POST sent again when a kept connection is cut", async () => {
      const site = await webServer((request, response) =>
        request.url === "/cut" ? response.destroy() : response.end(),
      );
      const code = `await (await fetch("${site.url}")).text();
        await fetch("${site.url}/cut", { method: "POST" });`;
      await script(code, only(site));
      expect(site.seen.map(({ method }) => method)).toEqual(["GET", "POST"]);
    });

    test("has raw sockets with Full, to addresses that the agent allows", async () => {
      const { byTcp, byUdp, tcpPort, udpPort } = await shouter();
      const { stdout, sealed } = await script(`{${byTcp}} {${byUdp}} {${LOOK_UP}}`, FULL);
      expect(stdout).toBe(`OVER TCP ${tcpPort}\nOVER UDP\n127.0.0.1\n`);
      expect(sealed.outcome.receipt.hosts).toMatchObject(
        [tcpPort, udpPort].map((port) => ({
          host: `127.0.0.1:${port}`,
          sentBytes: 8,
          receivedBytes: 8,
        })),
      );
      const closed = await webServer(() => {}, "127.0.0.2");
      const elsewhere = (code) =>
        code.replace(
          /loopback\([1-9]\d*\)/,
          `{ tag: "ipv4", val: { address: [127, 0, 0, 2], port: ${new URL(closed.url).port} } }`,
        );
      for (const code of [byTcp, byUdp])
        expect(await script(elsewhere(code), FULL)).toMatchObject({
          stdout: "access-denied\n",
          failure: { hint: expect.stringContaining("--allow-address 127.0.0.2") },
        });
    });

    test("finds a socket's streams closed by a shutdown, and is told of a write that failed", async () => {
      const code = `${TRY}
        const listener = createTcpSocket("ipv4"), address = loopback(env.DUNLIN_PORT_own);
        listener.setHopLimit(7);
        listener.setKeepAliveCount(3);
        listener.startBind(network, address);
        listener.finishBind();
        listener.startListen();
        awaiting(listener, () => listener.finishListen());
        const pair = () => {
          const socket = createTcpSocket("ipv4");
          socket.startConnect(network, address);
          const streams = awaiting(socket, () => socket.finishConnect());
          return [[socket, ...streams], awaiting(listener, () => listener.accept())];
        };
        const [[socket, input, output], [peer, peerInput]] = pair();
        console.log(peer.hopLimit(), peer.keepAliveCount());
        each(() => socket.setListenBacklogSize(1n), () => input.read(0n), () => output.write(bytes("")));
        each(...["receive", "send", "both", "both"].map((way) => () => socket.shutdown(way)));
        each(() => input.read(1n), () => output.checkWrite(), () => output.write(bytes("x")));
        each(() => peerInput.blockingRead(0n), () => peerInput.read(0n));

        const [[, lastInput, lastOutput], leaver] = pair();
        drop(...leaver.reverse());
        each(() => lastInput.blockingRead(1n));
        // The first write draws the reset.
        const write = () => lastOutput.blockingWriteAndFlush(bytes("x"));
        each(write, write, write);`;
      const Ports = [{ Name: "own", HostNetwork: "127.0.0.1" }];
      expect((await script(code, { ...FULL, Ports })).stdout.split("\n")).toEqual([
        "7 3",
        "invalid-state ok ok",
        "ok ok ok ok",
        "closed closed closed",
        "closed closed",
        "closed",
        "ok last-operation-failed closed",
        "",
      ]);
    });

    test("is refused an address that can't be meant, and may bind again after a failure", async () => {
      // With no network, nothing that slips through is dialled.
      const refused = `${TRY}
        const at = (tag, ...address) => ({ tag, val: { address, port: 9, flowInfo: 0, scopeId: 0 } });
        const group = at("ipv4", 224, 0, 0, 1), mapped = at("ipv6", 0, 0, 0, 0, 0, 0xffff, 0x7f00, 1);
        each(
          ...[at("ipv4", 0, 0, 0, 0), loopback(0), group, mapped].map((to) => () => createTcpSocket(to.tag).startConnect(network, to)),
          ...[group, mapped].map((on) => () => createTcpSocket(on.tag).startBind(network, on)),
          ...["", "a b", "a:80"].map((name) => () => resolveAddresses(network, name)),
        );`;
      expect((await script(refused)).stdout.trim().split(" ")).toEqual(
        Array(9).fill("invalid-argument"),
      );
      const rebinding = `${TRY}
        const socket = createUdpSocket("ipv4");
        const bind = (port) => () => {
          socket.startBind(network, loopback(port));
          awaiting(socket, () => socket.finishBind());
        };
        each(bind(9), bind(0), bind(0), () => socket.stream(loopback(0)));
        const [input, output] = socket.stream(undefined);
        output.checkSend();
        console.log(output.send([]), input.receive(0n).length, input.receive(9n).length);
        output.checkSend();
        output.send([{ data: bytes(""), remoteAddress: socket.localAddress() }]);
        input.subscribe().block();
        console.log(input.receive(9n)[0].data.length);`;
      expect((await script(rebinding, FULL)).stdout).toMatch(
        /^access-denied ok invalid-state invalid-argument\n0n? 0 0\n0\n$/,
      );
    });

    test("has no raw socket and no look-up otherwise, not even to a listed host", async () => {
      const { byTcp, byUdp, tcpPort, udpPort, seen } = await shouter();
      const listed = {
        Type: "HTTP",
        Domains: ["localhost", `127.0.0.1:${tcpPort}`, `127.0.0.1:${udpPort}`],
      };
      for (const Network of [listed, { Type: "None" }])
        for (const code of [byTcp, byUdp, LOOK_UP])
          expect(await script(code, Network)).toMatchObject({
            stdout: "access-denied\n",
            failure: { hint: expect.stringContaining("set Network.Type to Full") },
          });
      expect(seen).toEqual([]);
    });
  });
});

/** JavaScript guests reach these only through `fetch`, which hides the codes. */
describe("wasi:http/types", () => {
  function errorOf(call) {
    try {
      call();
      return "none";
    } catch (error) {
      return error;
    }
  }
  const bodyOf = (Message) =>
    new Message(Fields.fromList([["content-length", Buffer.from("5")]])).body();

  test.for([
    [OutgoingRequest, "HTTP-request-body-size"],
    [OutgoingResponse, "HTTP-response-body-size"],
  ])("a body that is not of its Content-Length says its size", ([Message, tag]) => {
    const [short, exact, long] = [1, 2, 3].map(() => bodyOf(Message));
    short.write().write(Buffer.alloc(4));
    exact.write().write(Buffer.alloc(5));
    const { val: failure } = errorOf(() => long.write().write(Buffer.alloc(6)));
    expect(httpErrorOf(failure.cause)).toEqual({ tag, val: 6n });
    expect([short, exact, long].map((body) => errorOf(() => OutgoingBody.finish(body)))).toEqual([
      { tag, val: 4n },
      "none",
      { tag, val: 6n },
    ]);
  });

  test("only a response may promise a body and have none, as it does for HEAD", () => {
    const finish = (Message) => errorOf(() => OutgoingBody.finish(bodyOf(Message)));
    expect(finish(OutgoingRequest)).toEqual({ tag: "HTTP-request-body-size", val: 0n });
    expect(finish(OutgoingResponse)).toBe("none");
  });

  test("trailers come once the body has ended, or say that it was cut", () => {
    const trailersAfter = (end) => {
      const items = [{ head: { state: "pending" } }, { head: {}, bytes: Buffer.of(1) }];
      const pipe = { readable: NOW, take: () => items.shift() ?? end() };
      const trailers = IncomingBody.finish(new IncomingBody(pipe, () => {}));
      expect(trailers.get()).toBeUndefined();
      trailers.subscribe().block();
      return [trailers.get().val, trailers.get().tag];
    };
    expect(trailersAfter(() => ({ head: { state: "over" } }))).toEqual([{ tag: "ok" }, "err"]);
    const cut = () => {
      throw new PipeError("timeout", "it stalled");
    };
    expect(trailersAfter(cut)).toEqual([
      { tag: "err", val: { tag: "connection-read-timeout" } },
      "err",
    ]);
  });

  test("a refused connection has a code of its own", async () => {
    const closed = createServer().listen(0, "127.0.0.1");
    await once(closed, "listening");
    const url = new URL(`http://127.0.0.1:${closed.address().port}`);
    await once(closed.close(), "close");
    const channels = new Channels(systemClock);
    async function* items(signal) {
      yield await new Http({ stallMs: 60_000 }).send({ method: "GET", url, signal });
    }
    const { handle } = channels.open((signal) => ({ items: items(signal) }));
    const { problem, message } = (await channels.take(handle, true)).head;
    expect(httpErrorOf(new PipeError(problem, message))).toEqual({ tag: "connection-refused" });
  });

  test("a request takes no part that is malformed, and names what can't be sent", () => {
    const request = new OutgoingRequest(new Fields());
    expect([
      ...["a:b", "a:", "a:65536", "[::1"].map((each) => errorOf(() => request.setAuthority(each))),
      errorOf(() => request.setScheme({ tag: "other", val: "a b" })),
      errorOf(() => request.setPathWithQuery("/\0")),
    ]).toEqual(Array(6).fill(undefined));
    request.setAuthority("[::1]:80");
    request.body();
    request.setScheme({ tag: "other", val: "ftp" });
    expect(errorOf(() => handle(request))).toEqual({ tag: "HTTP-protocol-error" });
    request.setScheme({ tag: "HTTP" });
    request.setMethod({ tag: "connect" });
    expect(errorOf(() => handle(request))).toEqual({ tag: "HTTP-request-method-invalid" });
  });

  test.for([
    ["/a/../b?c", "host", "/a/../b?c"],
    ["http://site:81/a/../b?c", "site:81", "/a/../b?c"],
    ["http://site?c", "site", "/?c"],
  ])("a request for %s has its authority and path", ([target, ...expected]) => {
    const request = new IncomingRequest({ target, headers: [["Host", "host"]] }, {});
    expect([request.authority(), request.pathWithQuery()]).toEqual(expected);
  });
});
