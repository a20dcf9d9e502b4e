import { writeFileSync } from "node:fs";
import { join, normalize } from "node:path";
import fc from "fast-check";
import { expect } from "vitest";
import { DOCKER_HUB, loginFor, registryOf } from "../../agent/engines/docker/registry-logins.ts";
import { readCgroupLimits } from "../../agent/fingerprint/cgroup.ts";
import { SystemFiles } from "../../agent/fingerprint/system-files.ts";
import { dockerParams } from "../../core/jobfile/schema/docker-schema.ts";
import { readS3Account } from "../../core/remote/s3/account.ts";
import { scratch } from "../support/environment.ts";
import { anyText, joined, mistyped, property, soup } from "../support/properties.ts";

const directory = scratch();
const secret = fc.stringMatching(/^[\w+/=]{1,40}$/);
const profile = fc.constantFrom("default", "edge", "edge2");

property(
  "only the chosen profile's credentials are read, however the file is laid out",
  [
    fc.dictionary(profile, fc.tuple(secret, secret)),
    profile,
    fc.constantFrom("", " ", "\t"),
    fc.constantFrom("\n", "\r\n", "\n\n# aws_access_key_id=old\n"),
  ],
  async (profiles, AWS_PROFILE, gap, end) => {
    const lines = Object.entries(profiles).flatMap(([name, [id, key]]) => [
      `[${gap}${name}${gap}]`,
      `aws_access_key_id${gap}=${gap}${id}`,
      `AWS_SECRET_ACCESS_KEY${gap}=${gap}"${key}"`,
    ]);
    const path = join(directory, "credentials");
    writeFileSync(path, lines.join(end));
    const { credentials } = await readS3Account({ AWS_PROFILE, AWS_SHARED_CREDENTIALS_FILE: path });
    expect(credentials && [credentials.accessKeyId, credentials.secretAccessKey]).toEqual(
      profiles[AWS_PROFILE],
    );
  },
  1,
);

const registry = fc.constantFrom(
  "localhost",
  "a.example",
  "A.example:5000",
  "pi:5000",
  "[::1]:5000",
);
const repository = joined(
  fc.stringMatching(/^([a-z]{1,3}\/)?[a-z0-9]([._-]?[a-z0-9]){0,4}$/),
  fc.constantFrom("", ":1.2", ":V_1"),
  fc.constantFrom("", `@sha256:${"a".repeat(64)}`),
);

property(
  "an image's registry is its first part, or else Docker Hub",
  [fc.option(registry), repository],
  (host, name) => {
    const { Image } = dockerParams.parse({ Image: host ? `${host}/${name}` : name });
    expect(registryOf(Image)).toBe(host?.toLowerCase() ?? DOCKER_HUB);
  },
);

property(
  "an image's name is refused, or can't change the Docker route that it is put in",
  [mistyped(joined(registry, fc.constant("/"), repository))],
  (Image) => {
    const route = `/images/${dockerParams.safeParse({ Image }).data?.Image}/json`;
    expect(new URL(route, "http://docker").pathname).toBe(route);
  },
);

property(
  "a registry's login reads back, and goes to no other",
  [registry, registry, secret, fc.oneof(anyText, soup(..."a:\n"))],
  async (host, asked, username, password) => {
    const serveraddress = `https://${host}/v1/`;
    const auth = Buffer.from(`${username}:${password}`).toString("base64");
    writeFileSync(
      join(directory, "config.json"),
      JSON.stringify({ auths: { [serveraddress]: { auth } } }),
    );
    const login = await loginFor(registryOf(`${asked}/app`), directory);
    expect(login && JSON.parse(Buffer.from(login, "base64url"))).toEqual(
      host === asked ? { serveraddress, username, password } : undefined,
    );
  },
  1,
);

const limitsIn = (files) =>
  readCgroupLimits(
    Object.assign(new SystemFiles(), { text: async (path) => files[normalize(path)] }),
  );
const limit = fc.option(fc.integer({ min: 1000, max: 2 ** 40 }));

property(
  "a process has the least limits of its groups, in either version",
  [fc.array(fc.tuple(limit, limit), { minLength: 1, maxLength: 4 }), fc.boolean()],
  async (levels, isUnified) => {
    const group = "/a:b".repeat(levels.length - 1);
    const files = {
      "/proc/self/cgroup": isUnified ? `0::${group}` : `5:cpu,cpuacct:${group}\n4:memory:${group}`,
    };
    for (const [depth, [quota, memory]] of levels.entries()) {
      const put = (tree, name, value) => {
        files[join("/sys/fs/cgroup", isUnified ? "" : tree, "/a:b".repeat(depth), name)] =
          `${value}`;
      };
      if (isUnified) put("", "cpu.max", `${quota ?? "max"} 50000`);
      else put("cpu,cpuacct", "cpu.cfs_quota_us", quota ?? -1);
      if (!isUnified) put("cpu,cpuacct", "cpu.cfs_period_us", 50_000);
      put("memory", isUnified ? "memory.max" : "memory.limit_in_bytes", memory ?? "max");
    }
    const least = (side) =>
      Math.min(...levels.map((level) => level[side] ?? Number.POSITIVE_INFINITY));
    expect(await limitsIn(files)).toEqual({ cores: least(0) / 50_000, memoryBytes: least(1) });
  },
);

const reading = soup("max", " ", "-1", "0", "100000", "x");

property(
  "odd cgroup readings never give a limit below zero, or none that compares",
  [reading, reading],
  async (cpu, memory) => {
    const { cores, memoryBytes } = await limitsIn({
      "/proc/self/cgroup": "0::/",
      "/sys/fs/cgroup/cpu.max": cpu,
      "/sys/fs/cgroup/memory.max": memory,
    });
    expect([cores > 0, memoryBytes >= 0]).toEqual([true, true]);
  },
);
