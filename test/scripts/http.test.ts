import { once } from "node:events";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test } from "vitest";
import { STOPPED } from "../../agent/engines/engine.ts";
import { runtimes } from "../support/environment.ts";
import { fixedPort } from "../support/processes.ts";
import { useSandbox } from "../support/sandbox.ts";
import { webServer } from "../support/servers.ts";

const hostOf = ({ url }) => new URL(url).host;
const only = (...sites) => ({ task: { Network: { Type: "HTTP", Domains: sites.map(hostOf) } } });

const site = () =>
  webServer(async (request, response) => {
    const { pathname, searchParams: query } = new URL(request.url, "http://x");
    if (pathname === "/never") return;
    if (pathname === "/to") response.writeHead(302, { Location: query.get("url") }).end();
    else if (pathname === "/bytes") response.end(Buffer.alloc(Number(query.get("n")), "x"));
    else if (pathname === "/cut") response.write("part", () => response.destroy());
    else if (pathname === "/empty") response.writeHead(200, { "Content-Encoding": "gzip" }).end();
    else if (pathname === "/gzip")
      response.writeHead(200, { "Content-Encoding": "gzip" }).end(gzipSync("unpacked"));
    else
      response.writeHead(418, { "X-Tea": "hot" }).end(`${request.method} ${await text(request)}`);
  });

const HANDLER = `
  const gate = Promise.withResolvers();
  let count = 0;
  export default {
    async fetch(request) {
      const { pathname } = new URL(request.url);
      if (pathname === "/throw") throw new Error("broken");
      if (pathname === "/nothing") return;
      if (pathname === "/wait") await gate.promise;
      if (pathname === "/open") gate.resolve();
      if (pathname === "/large") return new Response(Buffer.alloc(3 << 20, "y"));
      const body = await request.text();
      const headers = [["set-cookie", "a=1"], ["set-cookie", "b=2"]];
      const { method } = request;
      return Response.json({ count: ++count, method, size: body.length, tea: request.headers.get("x-tea") }, { status: 201, headers });
    },
  };`;

const CARELESS_HANDLER = `
  const seen = { cancelled: 0, aborted: 0 };
  const routes = {
    seen: () => Response.json(seen),
    quiet({ signal }) {
      signal.addEventListener("abort", () => seen.aborted++);
      return new Response(new ReadableStream({ start: (to) => to.enqueue("hi"), cancel: () => seen.cancelled++ }));
    },
    endless: () => new Response(new ReadableStream({ start: (to) => to.enqueue("hi") })),
    proxy: () => fetch(process.argv[2] + "/gzip"),
    length: () => new Response("héllo", { headers: { "content-length": "5" } }),
    longer: () => new Response(ReadableStream.from(["too long"]), { headers: { "content-length": "3" } }),
    numbers: () => new Response(ReadableStream.from([1, 2])),
    late(request) {
      setTimeout(async () => { seen.late = await request.text().catch(({ name }) => name) });
      return new Response();
    },
  };
  export default { fetch: (request) => routes[new URL(request.url).pathname.slice(1)](request) };`;

for (const runtime of runtimes()) {
  describe.skipIf(!runtime.executable)(`a script on ${runtime.name}`, () => {
    const { runScript } = useSandbox(runtime, { allowedAddresses: ["127.0.0.0/8"] });

    test("fetches from a listed host, and leaves a receipt", async () => {
      const server = await site();
      const code = `const reply = await fetch(process.argv[2], { method: "PATCH", body: "héllo", headers: { "X-A": "1" } });
        console.log(reply.status, reply.statusText, reply.ok, reply.headers.get("x-tea"), await reply.text());`;
      const { stdout, sealed } = await runScript(code, [server.url], only(server));
      expect(stdout).toBe("418 I'm a Teapot false hot PATCH héllo\n");
      expect(server.seen[0].headers).toMatchObject({ "x-a": "1", "content-length": "6" });
      expect(sealed.outcome.receipt.hosts).toMatchObject([{ host: hostOf(server), sentBytes: 6 }]);
    });

    test("is denied any other host, also by redirect, and the failure says which rule to add", async () => {
      const [server, other] = [await site(), await site()];
      const code = `await fetch(process.argv[2]).catch(({ message, cause }) => console.log(message, cause.code));
        await fetch(process.argv[3]);`;
      const result = await runScript(
        code,
        [other.url, `${server.url}/to?url=${other.url}`],
        only(server),
      );
      expect(result).toMatchObject({ stdout: "fetch failed EACCES\n", exitCode: 1 });
      expect(result.failure.hint).toContain(`add "${hostOf(other)}" to Network.Domains`);
      expect(other.seen).toEqual([]);
      expect((await runScript(code, [server.url, server.url])).stdout).toBe(
        "fetch failed EACCES\n",
      );
    });

    test("sees redirects, compression, cuts and timeouts as Node does", async () => {
      const server = await site();
      const code = `const base = process.argv[2];
        const followed = await fetch(base + "/to?url=/end");
        console.log(followed.redirected, followed.url === base + "/end", (await fetch(base + "#part")).redirected);
        console.log((await fetch(base + "/to?url=/end", { redirect: "manual" })).status);
        console.log(await (await fetch(base + "/gzip")).text(), (await (await fetch(base + "/empty")).text()).length);
        await fetch(base + "/cut").then((reply) => reply.text()).catch(({ name }) => console.log(name));
        await fetch(base + "/never", { signal: AbortSignal.timeout(20) }).catch(({ name }) => console.log(name));`;
      expect((await runScript(code, [server.url], only(server))).stdout).toBe(
        "true true false\n302\nunpacked 0\nTypeError\nTimeoutError\n",
      );
    });

    test("streams a body that is larger than its memory, and may leave many replies unread", async () => {
      const server = await site();
      const code = `const base = process.argv[2];
        let size = 0;
        for await (const chunk of (await fetch(base + "/bytes?n=40000000")).body) size += chunk.length;
        const reader = (await fetch(base + "/bytes?n=3")).body.getReader();
        console.log(size, (await reader.read()).value.length, (await reader.read()).done);
        const statuses = [];
        for (let n = 0; n < 300; n++) statuses.push((await fetch(base + "/bytes?n=9")).status);
        const many = await Promise.all(statuses.map(async () => (await fetch(base + "/bytes?n=9")).text()));
        console.log(many.length);`;
      const { task } = only(server);
      const { stdout, stderr } = await runScript(code, [server.url], {
        task: { ...task, Resources: { Memory: "16MiB" } },
      });
      expect(stdout + stderr).toBe("40000000 3 true\n300\n");
    });

    async function serving(code, upstream) {
      const port = await fixedPort();
      const stop = new AbortController();
      const Ports = [{ Name: "http", Static: port, HostNetwork: "127.0.0.1" }];
      const Network = { ...(upstream && only(upstream).task.Network), Ports };
      const running = runScript(
        code,
        upstream ? [upstream.url] : [],
        { task: { Network } },
        stop.signal,
      );
      onTestFinished(() => stop.abort(STOPPED));
      const call = (path, init) => fetch(`http://127.0.0.1:${port}${path}`, init);
      await expect.poll(async () => (await call("/nothing")).status).toBe(500);
      const open = async (path) => {
        const socket = connect(port, "127.0.0.1");
        onTestFinished(() => void socket.destroy());
        socket.write(`GET ${path} HTTP/1.1\r\nHost: a\r\n\r\n`);
        const [head] = await once(socket, "data");
        return { socket, status: Number(String(head).split(" ")[1]) };
      };
      return { call, open, stop, running, seen: async () => (await call("/seen")).json() };
    }

    test("frees the connection of a client that leaves a quiet stream, and tells the handler", async () => {
      const { open, seen } = await serving(CARELESS_HANDLER);
      for (let n = 0; n < 300; n++) (await open("/quiet")).socket.destroy();
      await expect.poll(seen).toEqual({ cancelled: 300, aborted: 300 });
    });

    test("answers 503 while all its connections are in use", async () => {
      const { call, open } = await serving(CARELESS_HANDLER);
      const clients = [];
      for (let n = 0; n < 256; n++) clients.push(await open("/endless"));
      expect(clients.map(({ status }) => status)).toEqual([...Array(255).fill(200), 503]);
      clients[0].socket.destroy();
      await expect.poll(async () => (await call("/seen")).status).toBe(200);
    });

    test("sends a body that agrees with its headers, or fails", async () => {
      const { call, seen } = await serving(CARELESS_HANDLER, await site());
      expect(await (await call("/proxy")).text()).toBe("unpacked");
      expect(await (await call("/length")).text()).toBe("héllo");
      expect((await call("/longer")).status).toBe(500);
      expect((await call("/numbers")).status).toBe(500);
      await call("/late", { method: "POST", body: "lost" });
      await expect.poll(seen).toMatchObject({ late: "TypeError" });
    });

    test("serves requests side by side, keeps its state, and outlives a failed request", async () => {
      const { call, stop, running } = await serving(HANDLER);

      const posted = await call("/", {
        method: "POST",
        body: "z".repeat(1e6),
        headers: { "X-Tea": "hot" },
      });
      expect([posted.status, posted.headers.getSetCookie()]).toEqual([201, ["a=1", "b=2"]]);
      expect(await posted.json()).toEqual({ count: 1, method: "POST", size: 1e6, tea: "hot" });
      const waiting = call("/wait");
      expect((await call("/throw")).status).toBe(500);
      expect((await (await call("/large")).text()).length).toBe(3 << 20);
      await call("/open");
      expect((await waiting).status).toBe(201);
      expect((await (await call("/")).json()).count).toBe(4);
      stop.abort(STOPPED);
      expect((await running).stderr).toMatch(/Error: broken\n +at fetch \(main\.js:7:/);
    });

    test("that exports a handler and has no port says so", async () => {
      expect(await runScript(HANDLER)).toMatchObject({
        exitCode: 1,
        stderr: expect.stringContaining("--service --port"),
      });
    });
  });
}
