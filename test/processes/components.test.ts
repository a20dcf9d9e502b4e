import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { form } from "../support/api.ts";
import { componentPath, hasComponents } from "../support/components.ts";
import { fromRoot, installInto, runtimesLike, scratch } from "../support/environment.ts";
import { HELLO_PATH, hostPath, wasmJob } from "../support/guests.ts";
import { ANY_PORTS, serve, up } from "../support/processes.ts";
import { hollowInterpreter, pythonJob } from "../support/python.ts";
import { webServer } from "../support/servers.ts";

const PORTS = [{ Name: "http", HostNetwork: "127.0.0.1" }];

/** Submits a job with that component, and waits until it listens. */
async function deploy(api, name, args, task, Type = "service") {
  const job = wasmJob([], args, { Type, task, params: { EntryModule: "m.wasm" } });
  const body = form([
    ["job", JSON.stringify(job)],
    ["file", readFileSync(componentPath(name)), "m.wasm"],
  ]);
  const id = await api.submit(body);
  const endpoint = async () => (await api.executions(id))[0]?.Endpoints?.[0]?.Addresses[0];
  await expect.poll(endpoint).toMatch(/^127\.0\.0\.1:\d+$/);
  return { id, url: `http://${await endpoint()}` };
}

describe.skipIf(!hasComponents)("components", () => {
  for (const runtime of runtimesLike("bun")) {
    describe.skipIf(!runtime.executable)(`on ${runtime.name}`, () => {
      const flags = [...ANY_PORTS, "--allow-network", "--allow-address", "127.0.0.1"];
      const networked = (home) => serve(["up", "--data-dir", home, ...flags], { runtime });
      /** Its cache spares the second test that runs the script from transpiling it. */
      const scriptHome = scratch();

      test("the examples call an allowed API, and serve on a port until they are stopped", async () => {
        const { api, cli } = await networked(scratch());
        const site = await webServer((_request, response) => response.end("sunny"));
        const call = (...more) => cli(["run", componentPath("callApi"), ...more, "--", site.url]);
        expect(await call("--domain", new URL(site.url).host)).toMatchObject({
          code: 0,
          stdout: "200 sunny\n",
        });
        expect(await call()).toMatchObject({
          code: 1,
          stderr: expect.stringContaining("Hint: The task was denied"),
        });

        const { id, url } = await deploy(api, "service", [], { Network: { Ports: PORTS } });
        const post = async (body) => (await fetch(url, { method: "POST", body })).text();
        expect(await Promise.all(["20, 23", "warm"].map(post))).toEqual([
          '{"count":2,"mean":21.5}',
          "Send numbers.\n",
        ]);
        expect((await cli(["job", "describe", id])).stdout).toContain(new URL(url).host);
        await api.ok("DELETE", `jobs/${id}`);
        await expect.poll(() => fetch(url).catch((error) => error.cause.code)).toBe("ECONNREFUSED");
        expect((await cli(["run", componentPath("service")])).stderr).toContain(
          "the task has no port",
        );
      });

      test("a handler streams large bodies, calls out, and outlives its crashes and its clients'", async () => {
        const { api } = await networked(scriptHome);
        const site = await webServer((_request, response) => response.end("upstream"));
        const HANDLER = `
          const { pathname } = new URL(request.url);
          if (pathname === "/exit") exitWithCode(3);
          if (pathname === "/throw") throw new Error("oops");
          if (pathname === "/short") return new Response(null, { headers: { "content-length": "20" } });
          if (pathname === "/count") return new Response(String(globalThis.count = (globalThis.count ?? 0) + 1));
          if (pathname === "/ticks") return new Response(new ReadableStream({ async pull(to) {
            to.enqueue(bytes("tick"));
            await new Promise((resolve) => setTimeout(resolve, 20));
          } }));
          if (pathname === "/out") return fetch("${site.url}");
          if (pathname === "/large") return new Response("x".repeat(9e6));
          const headers = [["set-cookie", "a=1"], ["set-cookie", "b=2"], ["x-said", request.method + request.headers.get("x-a")]];
          return new Response(request.body, { status: 201, headers });`;
        const Network = { Type: "HTTP", Domains: [new URL(site.url).host], Ports: PORTS };
        const { id, url } = await deploy(api, "script", [], { Env: { HANDLER }, Network });

        const body = "0123456789".repeat(300_000);
        const echoed = await fetch(url, { method: "PUT", headers: { "x-a": "1" }, body });
        expect([
          echoed.status,
          echoed.headers.get("x-said"),
          echoed.headers.getSetCookie(),
        ]).toEqual([201, "PUT1", ["a=1", "b=2"]]);
        expect((await echoed.text()) === body).toBe(true);
        for (const path of ["exit", "throw", "short"])
          expect([path, (await fetch(`${url}/${path}`)).status]).toEqual([path, 500]);
        expect((await fetch(`${url}/short`, { method: "HEAD" })).status).toBe(200);
        await expect
          .poll(() => api.logs(id))
          .toContain("The handler crashed: it exited with code 3");
        // An endless response arrives as it is written, and ends when its client leaves.
        const ticks = (await fetch(`${url}/ticks`)).body.getReader();
        expect(String(Buffer.from((await ticks.read()).value))).toMatch(/^tick/);
        await ticks.cancel();
        for (let n = 0; n < 3; n++) expect(await (await fetch(`${url}/count`)).text()).toBe("1");

        const { port } = new URL(url);
        const idle = Array.from({ length: 600 }, () =>
          connect(port, "127.0.0.1")
            .on("error", () => {})
            .resume(),
        );
        await Promise.all(idle.map((socket) => once(socket, "connect")));
        const stalled = connect(port, "127.0.0.1");
        stalled.write("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nhalf");
        await (await fetch(`${url}/large`)).body.cancel();
        const replies = await Promise.all(
          Array.from({ length: 20 }, async () => (await fetch(`${url}/out`)).text()),
        );
        expect(new Set(replies)).toEqual(new Set(["upstream"]));
        for (const socket of [stalled, ...idle]) socket.destroy();
        expect(await api.executions(id)).toMatchObject([
          { Run: 1, ComputeState: { Name: "Running" } },
        ]);
        await api.ok("DELETE", `jobs/${id}`);
      });

      test("with Full, a command listens on the port that it was given, and on no other", async () => {
        const { api, cli } = await networked(scriptHome);
        const listening = (port) => `
          const socket = createTcpSocket("ipv4");
          socket.startBind(network, loopback(${port}));
          socket.finishBind();
          socket.startListen();
          awaiting(socket, () => socket.finishListen());
          const [caller, input, output] = awaiting(socket, () => socket.accept());
          output.blockingWriteAndFlush(bytes(text(input.blockingRead(99n)) + " and back"));`;
        const task = { Network: { Type: "Full", Ports: PORTS } };
        const { url } = await deploy(
          api,
          "script",
          [listening("env.DUNLIN_PORT_http")],
          task,
          "batch",
        );
        const caller = connect(new URL(url).port, "127.0.0.1");
        caller.write("there");
        expect(await text(caller)).toBe("there and back");
        const other = await cli([
          "run",
          componentPath("script"),
          "--network",
          "Full",
          "--",
          listening(19_875),
        ]);
        expect(other.stderr).toContain(
          "denied listening on port 19875; add a port to Network.Ports",
        );
      });
    });
  }

  test("an agent without jco runs core modules, and declines components with a hint", async () => {
    const home = scratch();
    installInto(home);

    const guests = fromRoot("test/guests");
    const { api, cli } = await up(["--allow-path", guests], {
      script: join(home, "dist/bin/dunlin.js"),
    });
    expect((await cli(["run", HELLO_PATH])).code).toBe(0);
    expect((await cli(["run", componentPath("shell")])).stderr).toMatch(
      /No node can run this job: .* can't run components. .*optional dependency/,
    );
    await api.fetch("/api/v1/orchestrator/interpreters/python", {
      method: "PUT",
      body: hollowInterpreter(),
    });
    const python = await api.submit(pythonJob("pass"));
    await expect
      .poll(async () => JSON.stringify(await api.get(`jobs/${python}`)))
      .toMatch(/can't run Python.*dunlin bundle add --components/);
    // What is in a file on the node shows only when it runs.
    const job = wasmJob([], [], {
      params: { EntryModule: "/in/shell.component.wasm" },
      task: { InputSources: [hostPath(guests, "/in")] },
    });
    // The job itself ends only after half a minute of further tries.
    const id = await api.submit(job);
    await expect
      .poll(async () => JSON.stringify(await api.executions(id)))
      .toMatch(/EngineMissing.*optional dependency/);
  });
});
