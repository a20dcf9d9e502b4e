import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sha256 } from "../../core/platform/ids.ts";
import { failureOf, runOf, stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { onNode, readingJob, SHELL } from "../support/guests.ts";
import { webServer } from "../support/servers.ts";

const LOOPBACK = { allowedAddresses: ["127.0.0.1"] };
const download = (URL, commands, more) => readingJob("urlDownload", { URL }, commands, more);
const gets = ({ seen }) => seen.filter(({ method }) => method === "GET");

/** Serves `site.body` with a tag, ranges and revalidation. `site.send` may inject a fault. */
async function fileServer(body) {
  const site = await webServer(({ method, headers }, response) => {
    const ETag = `"${sha256(site.body)}"`;
    const { length } = site.body;
    if (headers["if-none-match"] === ETag) return response.writeHead(304).end();
    const start = Number(/^bytes=(\d+)-$/.exec(headers.range)?.[1] ?? 0);
    const range = start > 0 && { "Content-Range": `bytes ${start}-${length - 1}/${length}` };
    response.writeHead(range ? 206 : 200, { ETag, "Content-Length": length - start, ...range });
    if (method === "HEAD") return response.end();
    return site.send(site.body.slice(start), response);
  });
  return Object.assign(site, { body, send: (rest, response) => response.end(rest) });
}

test("a download is fetched once, revalidated at each use, and fetched again when it has changed", async () => {
  const { api } = await clusterOf({ pi: LOOPBACK });
  const site = await fileServer("first");
  const job = download(`${site.url}/a%20b/data.csv?v=1`, [
    "cat in/data.csv",
    "write in/data.csv no",
  ]);
  const [first, second] = [await api.run(job), await api.run(job)];
  expect(stdoutOf(second)).toMatch(/^firsterrno \d+\n$/);
  expect([runOf(first).Inputs, runOf(second).Inputs]).toMatchObject([
    { FetchedBytes: 5 + SHELL.length, LocalBytes: 0 },
    { FetchedBytes: 0, LocalBytes: 5 + SHELL.length },
  ]);
  expect([runOf(first).BidFetchBytes, runOf(second).BidFetchBytes]).toEqual([5 + SHELL.length, 0]);
  site.body = "changed";
  expect(stdoutOf(await api.run(job))).toMatch(/^changed/);
});

test("a URL that now redirects to an older file is not taken for unchanged", async () => {
  const { api } = await clusterOf({ pi: LOOPBACK });
  let latest = "/v2";
  const site = await webServer(({ url, headers }, response) => {
    if (url === "/latest") response.writeHead(302, { Location: latest }).end();
    else if (headers["if-modified-since"]) response.writeHead(304).end();
    else response.writeHead(200, { "Last-Modified": new Date(0).toUTCString() }).end(url);
  });
  const run = () => api.run(download(`${site.url}/latest`, ["ls in"]));
  await run();
  expect(runOf(await run()).Inputs.FetchedBytes).toBe(0);
  latest = "/v1";
  expect(stdoutOf(await run())).toBe("v1\n");
});

test("a task can't change the cache's copy by linking it into its results", async () => {
  const { api } = await clusterOf({ pi: LOOPBACK });
  const site = await fileServer("intact");
  const task = { ResultPaths: [{ Name: "out", Path: "/out" }] };
  await api.run(download(`${site.url}/f`, ["ln in/f out/f", "append out/f more"], { task }));
  expect(stdoutOf(await api.run(download(`${site.url}/f`, ["cat in/f"])))).toBe("intact");
});

test("jobs that want a file at once share one download, even from a server without validators", async () => {
  const { api } = await clusterOf({ pi: LOOPBACK });
  const waiting = [];
  const site = await webServer(({ method }, response) =>
    method === "GET" ? waiting.push(response) : response.end(),
  );
  const ids = await Promise.all(
    [1, 2, 3].map(() => api.submit(download(`${site.url}/f`, ["cat in/f"]))),
  );
  for (const id of ids) await api.reaches(id, "Running");
  await expect.poll(() => waiting.length).toBe(1);
  waiting[0].end("shared");
  for (const id of ids) expect(stdoutOf(await api.wait(id))).toBe("shared");
  expect(gets(site)).toHaveLength(1);
});

test("a download that is cut goes on by Range, however often", async () => {
  const { api } = await clusterOf({ pi: LOOPBACK });
  const site = await fileServer("0123456789");
  site.send = (rest, response) => response.write(rest.slice(0, 4), () => response.socket.end());
  const reply = await api.run(download(`${site.url}/f`, ["cat in/f"]));
  expect(stdoutOf(reply)).toBe("0123456789");
  expect(gets(site).map(({ headers }) => headers.range)).toEqual([
    undefined,
    "bytes=4-",
    "bytes=8-",
  ]);
  const history = JSON.stringify(await api.get(`jobs/${reply.JobID}/history`));
  expect(history).toMatch(/Trying again.*Running on pi/);
  expect(history).toMatch(
    /Trying again: The transfer with 127.0.0.1:\d+ failed: the connection was cut/,
  );
});

test("a file that changed while its download was cut is not spliced, though the server ignores If-Range", async () => {
  const { api } = await clusterOf({ pi: LOOPBACK });
  const site = await fileServer("old old old");
  site.send = (rest, response) => {
    Object.assign(site, { body: "new new new", send: (all, next) => next.end(all) });
    response.write(rest.slice(0, 4), () => response.socket.end());
  };
  expect(stdoutOf(await api.run(download(`${site.url}/f`, ["cat in/f"])))).toBe("new new new");
});

test("a download goes on from where a restart cut it", async () => {
  const cluster = await clusterOf({ pi: LOOPBACK });
  const site = await fileServer("0123456789");
  site.send = (rest, response) => response.write(rest.slice(0, 6));
  const id = await cluster.api.submit(download(`${site.url}/f`, ["cat in/f"]));
  const cache = join(cluster.nodes.pi.directory, "agent", "cache");
  const sizes = () => readdirSync(cache).map((name) => statSync(join(cache, name)).size);
  await expect.poll(sizes).toContain(6);
  site.send = (rest, response) => response.end(rest);
  await cluster.restart(cluster.nodes.pi, LOOPBACK);

  const reply = await cluster.api.wait(id);
  expect(stdoutOf(reply)).toBe("0123456789");
  expect(gets(site).at(-1).headers.range).toBe("bytes=6-");
  expect(runOf(reply)).toMatchObject({
    Run: 2,
    Inputs: { FetchedBytes: 4 + SHELL.length, LocalBytes: 6 },
  });
});

test.for([
  ["/redirect", 'attachment; filename="report.csv"', "report.csv"],
  ["/redirect", 'attachment; filename="../../../escaped"', "escaped"],
  ["/redirect", "attachment; filename*=UTF-8''..%2F..%2Fbl%C3%A5", "blå"],
  ["/redirect", 'attachment; filename=".."', "final"],
  ["/direct", 'attachment; filename="ignored"', "direct"],
  ["/a/..%2F..%2Fup", "", "up"],
  ["/", "", "download"],
])("%s with the disposition %j is saved as %s", async ([path, disposition, name]) => {
  const { api } = await clusterOf({ pi: LOOPBACK });
  const site = await webServer(({ url }, response) =>
    url === "/redirect"
      ? response.writeHead(302, { Location: "/final" }).end()
      : response.writeHead(200, { "Content-Disposition": disposition }).end("x"),
  );
  expect(stdoutOf(await api.run(download(site.url + path, ["ls in"])))).toBe(`${name}\n`);
});

test("a job can't make an agent reach loopback, under any spelling", async () => {
  const { api } = await clusterOf({ pi: {} });
  const site = await fileServer("secret");
  const { port } = new URL(site.url);
  for (const host of ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]) {
    const URL = `http://${host}:${port}/f`;
    for (const job of [
      download(URL, []),
      readingJob("s3PreSigned", { PreSignedURL: URL }, []),
      readingJob("s3", { Bucket: "bucket", Key: "k", Endpoint: URL }, []),
    ])
      expect(failureOf(await api.run(job)).Message).toMatch(
        /pi does not allow the address .* --allow-address/,
      );
  }
  expect(site.seen).toEqual([]);
});

test("a redirect is vetted like the first address, and takes no password along", async () => {
  const { api } = await clusterOf({ pi: LOOPBACK });
  const [allowed, other] = [
    await fileServer("fine"),
    await webServer((_, response) => response.end(), "127.0.0.2"),
  ];
  const site = await webServer(({ method, url }, response) => {
    // Harmless while the node bids, and something else once it runs.
    const target = url === "/sly" && method === "GET" ? other : allowed;
    response.writeHead(307, { Location: `${target.url}/f` }).end();
  });
  expect(
    stdoutOf(await api.run(download(`${site.url.replace("//", "//me:p%40ss@")}/f`, ["cat in/f"]))),
  ).toBe("fine");
  expect(site.seen[0].headers.authorization).toBe(`Basic ${btoa("me:p@ss")}`);
  expect(allowed.seen.filter(({ headers }) => headers.authorization)).toEqual([]);

  expect(failureOf(await api.run(download(`${site.url}/sly`, [])))).toMatchObject({
    ErrorCode: "AddressRefused",
    Hint: expect.stringContaining("--allow-address 127.0.0.2"),
    Retryable: "false",
  });
  expect(other.seen).toEqual([]);
});

test.for([
  ["404", "NotFound", "answered 404 Not Found", "false"],
  ["403", "AccessDenied", "answered 403 Forbidden", "false"],
  ["loop", "RequestRefused", "redirects more than 10 times", "false"],
  ["endless", "DiskLimit", "The inputs come to more than", "true"],
  ["503", "TransferFailed", "answered 503 Service Unavailable", "true"],
  ["silent", "TransferStalled", "stalled: nothing moved for 500ms", "true"],
  ["stuck", "TransferStalled", "stalled: nothing moved for 500ms", "true"],
])("a server that is %s gives %s", async ([fault, ErrorCode, message, Retryable]) => {
  const { api } = await clusterOf({ pi: { ...LOOPBACK, stallMs: 500 } });
  const site = await webServer(({ url }, response) => {
    if (Number(fault)) response.writeHead(Number(fault)).end();
    if (fault === "loop") response.writeHead(302, { Location: url }).end();
    if (fault === "stuck") response.writeHead(200, { "Content-Length": 10 }).write("part");
    if (fault === "endless") response.write(Buffer.alloc(2_000_000));
  });
  const once = { Disconnect: { ReplaceAfter: "never" }, task: { Resources: { Disk: "1MB" } } };
  const failure = failureOf(await api.run(download(`${site.url}/f?token=hush`, [], once)));
  expect(failure).toMatchObject({
    ErrorCode,
    Retryable,
    Message: expect.stringContaining(message),
  });
  expect(failure.Message).not.toContain("hush");
});

test("an input counts as disk when a node bids", async () => {
  const { api } = await clusterOf({ pi: { ...LOOPBACK, diskBytes: 2 ** 20 } });
  const site = await fileServer("x".repeat(2 ** 21));
  expect(failureOf(await api.run(download(`${site.url}/f`, []))).Message).toContain(
    "pi offers 1 MiB of disk, and with its inputs the task needs 2 MiB",
  );
  expect(gets(site)).toEqual([]);
});

test("the node that has a file cached gets the job, and one with locality local takes no other", async () => {
  const names = ["a", "b", "c", "d", "e"];
  const cluster = await clusterOf(Object.fromEntries(names.map((name) => [name, LOOPBACK])));
  const { api } = cluster;
  const site = await fileServer("x".repeat(100_000));
  await api.run(download(`${site.url}/f`, [], onNode("e")));
  await cluster.restart(cluster.nodes.e, { ...LOOPBACK, labels: { name: "e" }, locality: "local" });
  expect(runOf(await api.run(download(`${site.url}/f`, [])))).toMatchObject({
    NodeID: "e",
    Inputs: { FetchedBytes: 0 },
  });
  expect(
    failureOf(await api.run(download(`${site.url}/other`, [], onNode("e")))).Message,
  ).toContain("e takes only jobs whose inputs it already has");
});

test("a daemon waits for a file that is not on the server yet", async () => {
  const { api } = await clusterOf({ pi: LOOPBACK });
  const site = await webServer((_request, response) =>
    response.writeHead(gets(site).length > 1 ? 200 : 404).end("there"),
  );
  const id = await api.submit(
    download(`${site.url}/f`, ["cat in/f", "echo", "sleep 600000"], { Type: "daemon" }),
  );
  await expect.poll(() => api.logs(id)).toBe("pi: there\n");
});
