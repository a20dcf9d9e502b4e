import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { fromRoot, runtimes } from "../support/environment.ts";
import { wat } from "../support/guests.ts";
import { useSandbox } from "../support/sandbox.ts";
import { webServer } from "../support/servers.ts";

const FETCH = readFileSync(fromRoot("wasm-examples/fetch/fetch.wasm"));
const hostOf = ({ url }) => new URL(url).host;
const only = (...sites) => ({ task: { Network: { Type: "HTTP", Domains: sites.map(hostOf) } } });

const echo = () =>
  webServer(async (request, response) => {
    const { searchParams: query } = new URL(request.url, "http://x");
    if (query.has("to"))
      response.writeHead(Number(query.get("status") ?? 302), { Location: query.get("to") }).end();
    else if (query.has("bytes")) response.end("x".repeat(Number(query.get("bytes"))));
    else
      response.writeHead(418, { "X-Tea": "hot" }).end(`${request.method} ${await text(request)}`);
  });

for (const runtime of runtimes()) {
  describe.skipIf(!runtime.executable)(`http_request on ${runtime.name}`, () => {
    const { run } = useSandbox(runtime, { allowedAddresses: ["127.0.0.0/8"] });

    test("reaches a listed host with its method, headers and body, and leaves a receipt", async () => {
      const site = await echo();
      const result = await run(
        FETCH,
        [`PATCH ${site.url}/p hello X-A:1 x-a:2 Host:other.example`],
        only(site),
      );
      expect(result).toMatchObject({
        stdout: "418 PATCH hello\n",
        stderr: expect.stringContaining("X-Tea: hot\n"),
      });
      expect(site.seen[0].headers).toMatchObject({ host: hostOf(site), "x-a": "1, 2" });
      expect(result.sealed.outcome.receipt.hosts).toEqual([
        { host: hostOf(site), connections: 1, denials: 0, sentBytes: 5, receivedBytes: 11 },
      ]);
    });

    test("is denied any other, also by redirect, and the failure says which rule to add", async () => {
      const [site, other] = [await echo(), await echo()];
      const result = await run(FETCH, [other.url, `${site.url}/?to=${other.url}`], only(site));
      expect(result.stdout).toBe("host not allowed\n".repeat(2));
      expect(result.failure.hint).toBe(
        `The task was denied ${hostOf(other)}; add "${hostOf(other)}" to Network.Domains.`,
      );
      expect(other.seen).toEqual([]);
    });

    test("a guest that crashes at a denial is told of it too", async () => {
      const numbers = [0, 64, 18, 0, 0, 0, 0, 8, 8, 8, 8, 8].map((each) => `(i32.const ${each})`);
      const guest = wat(`
        (import "wasi:http/requests" "http_request" (func $http (param ${"i32 ".repeat(12)}) (result i32)))
        (memory (export "memory") 1) (data (i32.const 64) "http://a.invalid/x")
        (func (export "_start") (drop (call $http ${numbers.join(" ")})) unreachable)`);
      expect((await run(guest)).failure).toMatchObject({
        code: "Trap",
        hint: expect.stringContaining("denied a.invalid"),
      });
    });

    test("None means none, and Full means any", async () => {
      const site = await echo();
      expect((await run(FETCH, [site.url])).failure.hint).toContain("set Network to {Type: HTTP");
      expect(site.seen).toEqual([]);
      expect((await run(FETCH, [site.url], { task: { Network: { Type: "Full" } } })).stdout).toBe(
        "418 GET \n",
      );
    });

    test("follows redirects as a browser would, and takes no credentials to another host", async () => {
      const [site, other] = [await echo(), await echo()];
      const posts = [303, 307].map(
        (status) => `POST ${site.url}/?status=${status}&to=${other.url} body Authorization:secret`,
      );
      expect((await run(FETCH, posts, only(site, other))).stdout).toBe("418 GET \n418 POST body\n");
      expect(JSON.stringify(other.seen)).not.toContain("secret");
    });

    test("says so if the body or the headers do not fit the guest's buffers", async () => {
      const site = await echo();
      const wordy = await webServer((_request, response) =>
        response.writeHead(200, { "X-Long": "x".repeat(8192) }).end(),
      );
      const { sealed } = await run(FETCH, [`${site.url}/?bytes=${2 ** 20}`], only(site));
      expect(sealed.outcome.output.stdoutBytes).toBe(2 ** 20 + "200 \n".length);
      const tooLarge = [`${site.url}/?bytes=${2 ** 20 + 1}`, wordy.url];
      expect((await run(FETCH, tooLarge, only(site, wordy))).stdout).toBe("too large\n".repeat(2));
    });

    test("tells its errors apart", async () => {
      const site = await echo();
      const cut = await webServer((_request, response) => response.destroy());
      const { stdout } = await run(
        FETCH,
        ["file:///etc/passwd", cut.url, `GET ${site.url}  a(b):c`],
        only(site, cut),
      );
      expect(stdout).toBe("invalid URL\nnetwork error\nbad input\n");
    });

    test("a guest that waits for an answer can be killed, and one with a wild pointer is told so", async () => {
      const stopping = new AbortController();
      const silent = await webServer(() => stopping.abort(new Error("stop")));
      expect(
        (await run(FETCH, [silent.url], only(silent), stopping.signal)).failure.message,
      ).toContain("stop");
      const wild = wat(`
        (import "wasi:http/requests" "http_request" (func $http (param ${"i32 ".repeat(12)}) (result i32)))
        (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (memory (export "memory") 1)
        (func (export "_start") (call $exit (call $http ${"(i32.const 8) ".repeat(7)} ${"(i32.const -1) ".repeat(5)})))`);
      expect((await run(wild)).exitCode).toBe(7);
    });
  });
}
