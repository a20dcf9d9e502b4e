import { execFileSync } from "node:child_process";
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { available, fromRoot, outputOf, runtimes, scratch } from "../support/environment.ts";
import { SHELL_PATH } from "../support/guests.ts";
import { canMakeHosts, twoHosts } from "../support/hosts.ts";
import { dunlin, launch } from "../support/processes.ts";
import { AWS_VARIABLES, CREDENTIALS, hasMinio } from "../support/services.ts";

const hasSquid = available(
  "Squid with OpenSSL",
  outputOf("squid", "-v")?.includes("--with-openssl"),
);
const FETCH = fromRoot("wasm-examples/fetch/fetch.wasm");
const PROXY = "http://pi:s3%2Fcret@192.0.2.1:3128";
const INSPECTING_PROXY = "http://pi:s3%2Fcret@192.0.2.1:3129";
const EXEMPTING_PROXY = "http://pi:s3%2Fcret@192.0.2.1:3130";
const WEB_SERVER = `require("http").createServer((request, response) => response.end(request.headers.via ? "by proxy" : "direct")).listen(80, () => console.log("up"))`;

/** The device reaches only the hub's host, and resolves no name. Squid there lets it out to ports 80 and 443, and to S3. */
async function siteBehindSquid() {
  const [outside, device] = twoHosts();
  // Squid gives up root, and must still get in.
  const directory = mkdtempSync(join(tmpdir(), "dunlin-squid-"));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  const inside = (name) => join(directory, name);
  const certify = (name, ...more) =>
    execFileSync(
      "openssl",
      [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        `${name}.key`,
        "-out",
        `${name}.crt`,
        ...more,
      ],
      { cwd: directory, stdio: "ignore" },
    );
  certify("site", "-subj", "/CN=Site CA");
  certify(
    "s3",
    "-subj",
    "/CN=s3",
    "-CA",
    "site.crt",
    "-CAkey",
    "site.key",
    "-addext",
    "subjectAltName=DNS:s3.example.com",
    "-addext",
    "basicConstraints=CA:FALSE",
  );
  writeFileSync(
    inside("hosts"),
    "127.0.0.1 hub.example.com s3.example.com web.example.com intranet\n",
  );
  writeFileSync(inside("users"), `pi:${outputOf("openssl", "passwd", "-apr1", "s3/cret")}\n`);
  writeFileSync(
    inside("squid.conf"),
    `http_port 192.0.2.1:3128
    http_port 192.0.2.1:3129 name=inspecting ssl-bump tls-cert=${inside("site.crt")} tls-key=${inside("site.key")}
    http_port 192.0.2.1:3130 name=exempting ssl-bump tls-cert=${inside("site.crt")} tls-key=${inside("site.key")}
    tls_outgoing_options cafile=${inside("site.crt")}
    sslcrtd_program /usr/lib/squid/security_file_certgen
    sslcrtd_children 1
    acl exempting myportname exempting
    acl hello at_step SslBump1
    acl fleet ssl::server_name --client-requested orchestrator.dunlin.internal broker.dunlin.internal
    ssl_bump peek exempting hello
    ssl_bump splice exempting fleet
    ssl_bump bump all
    auth_param basic program /usr/lib/squid/basic_ncsa_auth ${inside("users")}
    acl known proxy_auth REQUIRED
    acl open port 80 443 9000
    http_access deny !known
    http_access allow open
    http_access deny all
    hosts_file ${inside("hosts")}
    dns_nameservers 127.0.0.1
    visible_hostname proxy.example.com
    cache deny all
    pinger_enable off
    pid_filename none
    access_log none
    cache_log /dev/null
    netdb_filename none`,
  );
  chmodSync(directory, 0o755);
  chmodSync(inside("site.key"), 0o644);
  // Its shared memory and its helpers go with it.
  const apart = [
    "unshare",
    "--mount",
    "--pid",
    "--kill-child",
    "sh",
    "-c",
    'mount -t tmpfs none /dev/shm && "$@"',
    "-",
  ];
  const squid = launch([
    ...outside,
    ...apart,
    "squid",
    "-N",
    "-d",
    "1",
    "-f",
    inside("squid.conf"),
  ]);

  const [buckets, certificates] = [scratch(), scratch()];
  mkdirSync(join(buckets, "results"));
  cpSync(inside("s3.crt"), join(certificates, "public.crt"));
  cpSync(inside("s3.key"), join(certificates, "private.key"));
  const minio = launch(
    [
      ...outside,
      "minio",
      "server",
      buckets,
      "--address",
      "127.0.0.1:9000",
      "--certs-dir",
      certificates,
    ],
    {
      env: {
        MINIO_UPDATE: "off",
        MINIO_CALLHOME_ENABLE: "off",
        MINIO_BROWSER: "off",
        MINIO_ROOT_USER: CREDENTIALS.accessKeyId,
        MINIO_ROOT_PASSWORD: CREDENTIALS.secretAccessKey,
      },
    },
  );
  const web = launch([...outside, process.execPath, "-e", WEB_SERVER]);
  await Promise.all([
    squid.prints(/Accepting SSL bumped.*:3130/),
    minio.prints(/API: /),
    web.prints(/up/),
  ]);
  return { outside, device, ca: inside("site.crt"), buckets };
}

test.runIf(canMakeHosts() && hasSquid && hasMinio())(
  "through a proxy that wants a password and allows only 443, agents enrol, work, fetch and publish",
  async () => {
    const { outside, device, ca, buckets } = await siteBehindSquid();
    const ports = ["--https-port", "443", "--mqtt-port", "443"];
    await dunlin(
      ["orchestrator", "--data-dir", scratch(), "--advertise", "hub.example.com", ...ports],
      { prefix: outside },
    ).prints(/is up/);
    const cli = (...args) => dunlin(args, { prefix: outside }).done;
    const token = (await cli("join-token", "--uses", "9", "--approve")).stdout.trim();

    const present = runtimes().filter(({ executable }) => executable);
    const env = {
      ...AWS_VARIABLES,
      HTTPS_PROXY: PROXY,
      http_proxy: PROXY,
      NO_PROXY: "other.example.com, 192.0.2.0/24",
    };
    const flags = [
      "--join",
      token,
      "--extra-ca",
      ca,
      "--s3-endpoint",
      "https://s3.example.com:9000",
      "--allow-address",
      "192.0.2.1",
      "--allow-network",
      "--allow-path",
      "/proc/version",
    ];
    const agents = present.map((runtime) =>
      dunlin(["agent", "--data-dir", scratch(), "--name", runtime.name, ...flags], {
        prefix: device,
        runtime,
        // One goes through the port that inspects all but the names that the doctor says to exempt.
        env: runtime.name === "node" ? { ...env, HTTPS_PROXY: EXEMPTING_PROXY } : env,
      }),
    );
    await Promise.all(agents.map((agent) => agent.prints(/is connected/)));
    const onEach = async (module, ...args) => {
      const { Executions } = JSON.parse(
        (await cli("run", module, "--all", "-o", "json", ...args)).stdout,
      );
      return Executions.Items.map(({ RunOutput, ComputeState }) =>
        ComputeState.Name === "Completed"
          ? RunOutput.Stdout
          : JSON.stringify([ComputeState, RunOutput]),
      );
    };
    const each = (text) => present.map(() => text);

    const inputs = ["-i", "http://web.example.com/a:/x", "-i", "http://192.0.2.1/b:/y"];
    expect(
      await onEach(
        SHELL_PATH,
        ...inputs,
        "-p",
        "s3://results/{nodeID}.tar.gz",
        "--",
        "cat x/a",
        "cat y/b",
      ),
    ).toEqual(each("by proxydirect"));
    for (const { name } of present)
      expect(existsSync(join(buckets, "results", `${name}.tar.gz`))).toBe(true);
    expect(await onEach(SHELL_PATH, "-i", "s3://results/node.tar.gz:/in", "--", "ls in")).toEqual(
      each(expect.stringContaining("node.tar.gz")),
    );
    expect(
      await onEach(FETCH, "--domain", "web.example.com", "--", "http://web.example.com/"),
    ).toEqual(each(expect.stringContaining("by proxy")));
    expect((await cli("run", SHELL_PATH, "--", "flood 50000")).stdout).toHaveLength(50_000);
    const local = ["--domain", "intranet", "--", "http://intranet/"];
    expect((await cli("run", FETCH, ...local)).stdout).toBe("network error\n");
    for (const { name } of present)
      expect((await cli("node", "cp", `${name}:/proc/version`, "-")).stdout).toMatch(/^Linux/);
    expect((await cli("node", "doctor", "node")).stdout).toContain(
      "https://hub.example.com:443 answers through 192.0.2.1:3130",
    );

    for (const [proxy, more, said] of [
      [
        INSPECTING_PROXY,
        [],
        /from ".*Site CA.*": the proxy at 192.0.2.1:3129 inspects TLS.*Exempt hub.example.com:443 .*broker.dunlin.internal/s,
      ],
      ["pi:wrong-password@192.0.2.1:3128", [], /refuses the user and password/],
      ["192.0.2.1:3128", [], /wants a user and a password/],
      [
        PROXY,
        ["--broker", "mqtts://hub.example.com"],
        /does not let this device through to hub.example.com:8883.*--mqtt-port 443/s,
      ],
      ["192.0.2.1:1", [], /The proxy at 192.0.2.1:1 can't be reached/],
    ]) {
      const args = ["doctor", "--data-dir", scratch(), "--join", token, "--extra-ca", ca, ...more];
      const { code, stdout } = await dunlin(args, { prefix: device, env: { https_proxy: proxy } })
        .done;
      expect({ code, stdout }).toEqual({ code: 1, stdout: expect.stringMatching(said) });
      expect(stdout).not.toMatch(/cret|wrong-password/);
    }
  },
);
