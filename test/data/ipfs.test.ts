import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { encode, prepare } from "@ipld/dag-pb";
import { UnixFS } from "ipfs-unixfs";
import { CID } from "multiformats/cid";
import { describe, expect, test } from "vitest";
import { Http } from "../../core/remote/http.ts";
import { verifiedBlock } from "../../core/remote/ipfs/blocks.ts";
import { Kubo } from "../../core/remote/ipfs/kubo.ts";
import { UnixFsReader } from "../../core/remote/ipfs/unixfs.ts";
import { download, failureOf, filesIn, runOf, stdoutOf } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { fromRoot, scratch } from "../support/environment.ts";
import { inline, onNode, publishingJob, readingJob, SHELL, wasmJob } from "../support/guests.ts";
import { dunlin } from "../support/processes.ts";
import { tapOn } from "../support/servers.ts";
import { hasKubo, useKubo } from "../support/services.ts";
import { describeTree, MAKE_TREE, TREE, treeFrom, withUmask } from "../support/trees.ts";

function treeOf(files) {
  const directory = scratch();
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), content);
  }
  return directory;
}

const noise = (bytes) => randomBytes(bytes / 2).toString("hex");
const ipfs = (CID, commands = [], more) => readingJob("ipfs", { CID }, commands, more);
const ONCE = { Disconnect: { ReplaceAfter: "never" } };

describe.skipIf(!hasKubo())("IPFS", () => {
  const kubo = useKubo();
  const WAYS = {
    RPC: () => ({ ipfsApi: kubo.api }),
    gateway: () => ({ ipfsGateway: kubo.gateway }),
  };

  describe.for(Object.keys(WAYS))("by %s", (way) => {
    test.for([
      ["--cid-version=0"],
      ["--cid-version=1", "--inline", "--trickle", "--chunker=size-1000"],
      ["--max-directory-links=2", "--max-hamt-fanout=8", "--hash=sha2-512"],
    ])(
      "a tree that was added with %j arrives as it is, without a link that leads outside",
      async (...args) => {
        const { api } = await clusterOf({ pi: WAYS[way]() });
        const many = Object.fromEntries(
          Array.from({ length: 30 }, (_, at) => [`many/${at}`, `${at}`]),
        );
        const files = { "big.txt": noise(600_000), "sub/blå bær": "small", empty: "", ...many };
        const directory = treeOf(files);
        symlinkSync("/etc/passwd", join(directory, "link"));
        symlinkSync("../many/7", join(directory, "sub/inside"));
        const cid = kubo.add(directory, ...args[0]);
        const first = await api.run(ipfs(cid, ["ls in", "ls in/many", "cat in/sub/inside"]));
        expect(stdoutOf(first)).toBe(
          `big.txt empty many sub\n${Object.values(many).sort().join(" ")}\n7`,
        );
        expect(runOf(first).FileWarnings).toContain('outside their tree were left out: "link"');

        const again = await api.run(ipfs(`ipfs://${cid}`, ["cat in/big.txt"]));
        expect(
          (await download(runOf(again).PublishedResult.Params.URL)).stdout === files["big.txt"],
        ).toBe(true);
        expect(runOf(again)).toMatchObject({ BidFetchBytes: 0, Inputs: { FetchedBytes: 0 } });
        expect(stdoutOf(await api.run(ipfs(`${cid}/sub/blå bær`, ["cat in"])))).toBe("small");
      },
    );

    test("a missing CID or path is named, and is not retryable", async () => {
      const { api } = await clusterOf({ pi: WAYS[way]() });
      const absent = kubo.add(treeOf({ f: noise(10) }), "--only-hash");
      const present = kubo.add(treeOf({ f: "x" }));
      for (const cid of [absent, `${present}/g`]) {
        expect(failureOf(await api.run(ipfs(cid)))).toMatchObject({
          ErrorCode: "NotFound",
          Message: expect.stringContaining(cid),
          Retryable: "false",
        });
      }
    });
  });

  test("a gateway's lie is caught, its stall is named, and a later run fetches only the rest", async () => {
    const tap = await tapOn(kubo.gateway);
    const { api } = await clusterOf({ pi: { ipfsGateway: tap.url, stallMs: 1000 } });
    const content = noise(4 * 2 ** 18);
    const cid = kubo.add(
      join(treeOf({ f: content }), "f"),
      "--cid-version=1",
      "--chunker=size-262144",
    );
    const last = kubo.ipfs("refs", cid).split("\n").at(-1);

    tap.fault = ({ url }, response) => url.includes(last) && response.end("forged");
    expect(failureOf(await api.run(ipfs(cid)))).toMatchObject({
      ErrorCode: "ChecksumMismatch",
      Message: expect.stringContaining(last),
    });
    tap.fault = ({ url }) => url.includes(last);
    expect(failureOf(await api.run(ipfs(cid, [], ONCE)))).toMatchObject({
      ErrorCode: "TransferStalled",
      Retryable: "true",
    });
    tap.fault = undefined;
    const run = runOf(await api.run(ipfs(cid, ["cat in"])));
    expect(run.Inputs.FetchedBytes).toBe(2 ** 18 + SHELL.length);
    expect((await download(run.PublishedResult.Params.URL)).stdout === content).toBe(true);
  });

  test.for(["..", "../../escaped", "/absolute"])(
    "a directory's entry named %s is refused",
    async (Name) => {
      const { api } = await clusterOf({ pi: WAYS.gateway() });
      const Hash = CID.parse(kubo.add(join(treeOf({ f: "x" }), "f")));
      const block = encode(
        prepare({ Data: new UnixFS({ type: "directory" }).marshal(), Links: [{ Name, Hash }] }),
      );
      const cid = kubo.ipfs("block", "put", "--cid-codec=dag-pb", join(treeOf({ block }), "block"));
      expect(failureOf(await api.run(ipfs(cid)))).toMatchObject({
        ErrorCode: "InvalidInput",
        Message: expect.stringContaining(`has an entry named "${Name}"`),
      });
    },
  );

  test("the node whose Kubo has pinned the data gets the job", async () => {
    const far = WAYS.gateway();
    const { api } = await clusterOf({
      a: far,
      b: far,
      c: far,
      d: far,
      pinner: WAYS.RPC(),
      without: {},
    });
    const cid = kubo.add(treeOf({ f: noise(300_000) }));
    expect(runOf(await api.run(ipfs(cid)))).toMatchObject({
      NodeID: "pinner",
      Inputs: { FetchedBytes: SHELL.length, LocalBytes: 300_000 },
    });
    expect(failureOf(await api.run(ipfs(cid, [], onNode("without")))).Message).toContain(
      "--ipfs-gateway",
    );
  });

  test("a result is added as a pinned directory with no link that leads outside, after a first try has failed", async () => {
    const tap = await tapOn(kubo.api);
    const { api } = await clusterOf({ pi: { ipfsApi: tap.url } });
    let faults = 1;
    tap.fault = ({ url }, response) => url.includes("/add") && faults-- > 0 && response.destroy();
    const commands = [
      "echo hi",
      "mkdir out/a+b%41",
      'write out/a+b%41/"ø".txt alpha',
      "fill out/big 3000000",
      "symlink ../stdout out/link",
    ];
    const reply = await api.run(publishingJob("ipfs", {}, commands));
    const { Type, Params } = runOf(reply).PublishedResult;
    expect([Type, reply.Executions.Items.length]).toEqual(["ipfs", 1]);
    expect(kubo.ipfs("pin", "ls", "--type=recursive")).toContain(Params.CID);
    const directory = join(scratch(), "result");
    kubo.ipfs("get", "--progress=false", "--output", directory, Params.CID);
    const { "out/big": big, ...files } = filesIn(directory);
    expect([big.length, files]).toEqual([
      3_000_000,
      { stdout: "hi\n", stderr: "", exitCode: "0", 'out/a+b%41/"ø".txt': "alpha\n" },
    ]);
  });

  test("links and executable bits go into a result, come back as an input, and reach job get", async () => {
    const { api } = await clusterOf({ pi: { ipfsApi: kubo.api } });
    const copying = async (Source) => {
      const task = {
        InputSources: [{ Source, Target: "/in" }],
        ResultPaths: [{ Name: "out", Path: "/out" }],
        Publisher: { Type: "ipfs" },
      };
      return api.run(wasmJob(readFileSync(fromRoot("modules/copy.wasm")), [], { task }));
    };
    const cwd = treeFrom(`${MAKE_TREE}; printf x > tool; chmod 755 tool`);
    const first = await copying(
      inline(execFileSync("tar", ["-czf", "-", "."], { cwd }), "application/gzip"),
    );
    const CID = `${runOf(first).PublishedResult.Params.CID}/out`;
    const { Job } = await copying({ Type: "ipfs", Params: { CID } });

    const saved = scratch();
    const args = ["job", "get", Job.ID, "--output-dir", saved, "--ipfs-api", kubo.api];
    await dunlin(args, { env: { DUNLIN_API: api.url }, prefix: withUmask("022") }).done;
    expect(describeTree(join(saved, "out"))).toEqual({ ...TREE, key: "644 k", tool: "755 x" });
  });

  describe("its requests", () => {
    const { signal } = new AbortController();
    const kuboAt = (url) => new Kubo(new Http({ stallMs: 30_000 }), url);
    const adding = (url, entries = []) =>
      kuboAt(url).add(
        () => entries,
        signal,
        (form) => form,
      );

    test.for([8, 1024])("find a name among shards of %i without the others", async (fanout) => {
      // Of every length around the hash's rounds.
      const names = Array.from({ length: 40 }, (_, at) => "å".repeat(at >> 1) + "ab".slice(at % 2));
      const directory = treeOf(Object.fromEntries(names.map((name) => [name, name])));
      const flags = ["--inline", "--max-directory-links=2", `--max-hamt-fanout=${fanout}`];
      const cid = kubo.add(directory, "--cid-version=1", "--inline-limit=64", ...flags);
      const tap = await tapOn(kubo.api);
      const reader = new UnixFsReader(kuboAt(tap.url), signal);
      await expect(reader.resolve(`${cid}/absent`)).rejects.toThrow("does not exist");
      expect(tap.seen.length).toBeLessThan(4);
      for (const name of names)
        expect(Buffer.from((await reader.resolve(`${cid}/${name}`)).data).toString()).toBe(name);
    });

    test.for(["mhtype=sha3-512", "mhlen=20"])(
      "check a block that was put with %s",
      async (query) => {
        const body = new FormData();
        body.set("file", new Blob(["block"]));
        const reply = await fetch(`${kubo.api}/api/v0/block/put?${query}`, {
          method: "POST",
          body,
        });
        const cid = CID.parse((await reply.json()).Key);
        expect(`${await verifiedBlock(kuboAt(kubo.api), cid, signal)}`).toBe("block");
      },
    );

    test("keep an empty directory and an empty file", async () => {
      const entries = [{ name: "d" }, { name: "f", content: { read: () => [] } }];
      const reader = new UnixFsReader(kuboAt(kubo.api), signal);
      const found = [];
      for await (const { entry } of reader.walk(
        await reader.resolve(await adding(kubo.api, entries)),
      ))
        found.push([entry.path, entry.size]);
      expect(found).toEqual([
        ["", undefined],
        ["d", undefined],
        ["f", 0],
      ]);
    });

    test("take no 200 that ends with an error in its trailer", async () => {
      const tap = await tapOn(kubo.api);
      tap.fault = (_request, response) => {
        response.write('{"Name":"","Hash":"bafkqaaa"}\n');
        response.addTrailers({ "X-Stream-Error": "no space left on device" });
        return response.end();
      };
      await expect(adding(tap.url)).rejects.toThrow("no space left");
      await expect(kuboAt(tap.url).block("bafkqaaa", signal)).rejects.toThrow("no space left");
    });

    test.for([
      [403, "Kubo RPC Access Denied", "AccessDenied", "API.Authorizations"],
      [404, "404 page not found", "NotFound", "RPC port"],
      [500, '{"Message":"blocked and cannot be provided"}', "NotFound", "denylist"],
    ])("explain %i %s", async ([status, text, code, hint]) => {
      const tap = await tapOn(kubo.api);
      tap.fault = (_request, response) => response.writeHead(status).end(text);
      await expect(kuboAt(tap.url).block("bafkqaaa", signal)).rejects.toMatchObject({
        failure: { code, hint: expect.stringContaining(hint) },
      });
    });
  });

  test("a Kubo that does not answer is not advertised", async () => {
    const tap = await tapOn(kubo.api);
    tap.fault = (_request, response) => response.destroy();
    const { api } = await clusterOf({ down: { ipfsApi: tap.url }, up: WAYS.RPC() });
    const offers = (await api.get("nodes")).Nodes.map(({ Info: { ComputeNodeInfo: offer } }) =>
      [offer.StorageSources, offer.Publishers].map((types) => types.includes("ipfs")),
    );
    expect(offers).toEqual([
      [false, false],
      [true, true],
    ]);
  });
});
