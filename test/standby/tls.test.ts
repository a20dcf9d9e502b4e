import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { Database } from "../../orchestrator/storage/postgres/database.ts";
import { available, fromRoot, outputOf, runtimes, scratch } from "../support/environment.ts";
import { hasPgBouncer, hasPostgres, PSQL, usePostgres } from "../support/postgres.ts";
import { launch } from "../support/processes.ts";

const MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
const HOW = `SELECT CASE WHEN client_dn IS NOT NULL THEN 'mutual' WHEN ssl THEN 'tls' ELSE 'plain' END AS how
  FROM pg_stat_ssl WHERE pid = pg_backend_pid()`;
const RULES = `local all all trust
hostssl all tls_only 127.0.0.0/8 trust
hostnossl all plain_only 127.0.0.0/8 trust
hostssl all client 127.0.0.0/8 cert
host all dunlin 127.0.0.0/8 trust
`;
const LIMITS = { connections: 2, answerMsMax: 10_000 };

describe.runIf(hasPostgres() && available("openssl", outputOf("openssl", "version")))(
  "TLS to PostgreSQL",
  () => {
    const postgres = usePostgres();
    let [files, url, socketDirectory] = ["", "", ""];
    const file = (name) => join(files, name);
    const openssl = (words) =>
      execFileSync("openssl", words.split(" "), { cwd: files, stdio: "pipe" });
    const certify = (name, subject, more = "") =>
      openssl(
        `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key -out ${name}.crt -subj /CN=${subject}${more}`,
      );
    const install = (name) => postgres.write(name, readFileSync(file(name)));

    async function turnTls(state) {
      await postgres.query(url, `ALTER SYSTEM SET ssl = ${state}`);
      await postgres.query(url, "SELECT pg_reload_conf()");
      await vi.waitUntil(
        async () => (await postgres.query(url, "SHOW ssl"))[0].ssl === state,
        30_000,
      );
    }

    beforeAll(async () => {
      [files, url] = [mkdtempSync(join(tmpdir(), "dunlin-tls-")), await postgres.database()];
      const signed = " -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";
      certify("ca", "ca");
      certify("other", "other");
      certify("server", "127.0.0.1", signed);
      certify("client", "client", signed);
      openssl("pkey -in client.key -aes128 -passout pass:a+b -out locked.key");
      writeFileSync(file("index"), "");
      writeFileSync(file("ca.cnf"), "[ca]\ndefault_ca=a\n[a]\ndatabase=index\ndefault_md=sha256\n");
      const asCa = "ca -config ca.cnf -cert ca.crt -keyfile ca.key";
      openssl(`${asCa} -gencrl -crldays 9 -out empty.crl`);
      openssl(`${asCa} -revoke server.crt`);
      mkdirSync(file("lists"));
      openssl(`${asCa} -gencrl -crldays 9 -out lists/revoked.crl`);
      openssl("rehash lists");
      for (const name of ["server.crt", "server.key", "ca.crt"]) install(name);
      socketDirectory = dirname(postgres.write("pg_hba.conf", RULES));
      for (const role of ["tls_only", "plain_only", "client"])
        await postgres.query(url, `CREATE ROLE ${role} LOGIN`);
      await postgres.query(url, "ALTER SYSTEM SET ssl_ca_file = 'ca.crt'");
      await turnTls("on");
    });
    afterAll(() => rmSync(files, { recursive: true, force: true }));

    const urlWith = (query, base = url) => `${base}?${query.replaceAll("@", `${files}/`)}`;
    async function rowsFrom(address, env = {}) {
      const database = new Database(address, LIMITS, { HOME: files, ...env });
      return database.rows(HOW).finally(() => database.close());
    }

    /** How Dunlin connects, which must be how psql does. An `@` stands for the directory of the files. */
    async function outcome(query, env = {}, base = url) {
      const address = urlWith(query, base);
      const own = await rowsFrom(address, env).then(
        ([{ how }]) => how,
        () => "refused",
      );
      const psql = await launch([PSQL, "-XwAtc", HOW, address], { env: { HOME: files, ...env } })
        .done;
      expect(own, `${query}: ${psql.stderr}`).toBe(psql.stdout.trim() || "refused");
      return own;
    }

    /** With no sslmode, and then with each. */
    async function outcomes(query, base) {
      const all = ["", ...MODES.map((mode) => `sslmode=${mode}`)].map((mode) =>
        outcome([mode, query].filter(Boolean).join("&"), {}, base),
      );
      return (await Promise.all(all)).join(" ");
    }

    test.for([
      ["", "tls plain plain tls tls refused refused"],
      ["sslrootcert=@ca.crt", "tls plain plain tls tls tls tls"],
      ["sslrootcert=@ca.crt&host=localhost", "tls plain plain tls tls tls refused"],
      ["sslrootcert=@other.crt", "plain plain plain plain refused refused refused"],
      ["user=tls_only", "tls refused tls tls tls refused refused"],
      ["user=plain_only", "plain plain plain plain refused refused refused"],
      [
        "user=client&sslrootcert=@ca.crt&sslcert=@client.crt&sslkey=@client.key",
        "mutual refused mutual mutual mutual mutual mutual",
      ],
    ])("each sslmode does as in psql, with ?%s", async ([query, expected]) => {
      expect(await outcomes(query)).toBe(expected);
    });

    test("a Unix socket and a server without TLS are treated as in psql", async () => {
      expect(await outcome(`host=${socketDirectory}&sslmode=verify-full`)).toBe("plain");
      await turnTls("off");
      onTestFinished(() => turnTls("on"));
      expect(await outcomes("")).toBe("plain plain plain plain refused refused refused");
    });

    test("variables, default files and the other parameters apply as in psql", async () => {
      const home = scratch();
      mkdirSync(join(home, ".postgresql"));
      const usual = {
        "ca.crt": "root.crt",
        "client.crt": "postgresql.crt",
        "client.key": "postgresql.key",
      };
      for (const [from, to] of Object.entries(usual))
        copyFileSync(file(from), join(home, ".postgresql", to));
      const verified = "sslmode=verify-full&sslrootcert=@ca.crt";
      for (const [query, env, expected] of [
        ["", { PGSSLMODE: "disable" }, "plain"],
        ["sslmode=require", { PGSSLMODE: "disable" }, "tls"],
        ["", { PGSSLMODE: "verify-full", PGSSLROOTCERT: file("ca.crt") }, "tls"],
        ["sslmode=require", { PGSSLROOTCERT: file("other.crt") }, "refused"],
        ["user=plain_only", { PGREQUIRESSL: "1" }, "refused"],
        ["user=plain_only&ssl=true", {}, "refused"],
        ["user=client", { PGSSLCERT: file("client.crt"), PGSSLKEY: file("client.key") }, "mutual"],
        ["user=client&sslmode=verify-full", { HOME: home }, "mutual"],
        ["user=client&sslcert=@client.crt&sslkey=@locked.key&sslpassword=a+b", {}, "mutual"],
        [`${verified}&sslcrl=@empty.crl`, {}, "tls"],
        [verified, { PGSSLCRL: file("lists/revoked.crl") }, "refused"],
        [`${verified}&sslcrldir=@lists`, {}, "refused"],
        ["sslmode=require&channel_binding=require", {}, "refused"],
      ])
        expect(await outcome(query, env), `${query} ${JSON.stringify(env)}`).toBe(expected);
    });

    test.for([
      ["sslmode=verify_full", /not an sslmode/],
      ["ssl=1", /not an sslmode/],
      ["sslmode=require&sslrootcert=@none", /ENOENT/],
      ["sslrootcert=@index", /not in PEM/],
      ["sslmode=verify-ca", /needs a root certificate/],
      ["sslmode=require&sslrootcert=system", /too weak/],
      ["sslrootcert=system", /certificate/],
      ["sslcert=@client.crt&sslkey=@other.key", /can't be used/],
      ["user=tls_only&sslrootcert=@other.crt", /certificate.*; then .*no encryption/],
    ])("?%s is refused with its reason", async ([query, reason]) => {
      await expect(rowsFrom(urlWith(query))).rejects.toThrow(reason);
    });

    test("a new connection reads the files again, and tries TLS again", async () => {
      const root = join(scratch(), "root.crt");
      copyFileSync(file("other.crt"), root);
      const database = new Database(urlWith(`sslrootcert=${root}`), LIMITS, { HOME: files });
      onTestFinished(() => database.close());
      expect(await database.rows(HOW)).toEqual([{ how: "plain" }]);
      copyFileSync(file("ca.crt"), root);
      await expect(
        database.rows("SELECT pg_terminate_backend(pg_backend_pid())"),
      ).rejects.toThrow();
      expect(await database.rows(HOW)).toEqual([{ how: "tls" }]);
    });

    test.runIf(hasPgBouncer())("a PgBouncer that demands TLS is reached as by psql", async () => {
      const pooled = await postgres.startPooler({
        client_tls_sslmode: "require",
        client_tls_cert_file: install("server.crt"),
        client_tls_key_file: install("server.key"),
        server_tls_sslmode: "require",
      });
      expect(await outcomes("sslrootcert=@ca.crt", pooled(url))).toBe(
        "tls refused tls tls tls tls tls",
      );
    });

    test.for(runtimes())(
      "$name verifies the server, and falls back, in the same way",
      async (runtime, { skip }) => {
        if (!runtime.executable) skip();
        const cases = {
          "": "tls",
          "user=plain_only": "plain",
          "sslrootcert=@other.crt": "plain",
          "sslmode=verify-full": "refused",
          "sslmode=require&sslrootcert=@other.crt": "refused",
          "sslmode=verify-ca&sslrootcert=@ca.crt&host=localhost": "tls",
          "sslmode=verify-full&sslrootcert=@ca.crt&host=localhost": "refused",
          "sslmode=verify-full&sslrootcert=@ca.crt": "tls",
          "sslmode=verify-ca&sslrootcert=@ca.crt&sslcrldir=@lists": "refused",
          "user=client&sslcert=@client.crt&sslkey=@client.key": "mutual",
          "user=client&sslcert=@client.crt&sslkey=@locked.key&sslpassword=a+b": "mutual",
        };
        const script = `import { Database } from "${fromRoot("dist/orchestrator/storage/postgres/database.js")}";
      for (const url of ${JSON.stringify(Object.keys(cases).map((query) => urlWith(query)))}) {
        const database = new Database(url, ${JSON.stringify(LIMITS)}, { HOME: "${files}" });
        console.log(await database.rows(\`${HOW}\`).then(([{ how }]) => how, (error) => (console.error(error.message), "refused")));
        await database.close();
      }`;
        const flags = { node: ["--input-type=module", "-e"], bun: ["-e"], deno: ["eval"] }[
          runtime.name
        ];
        const { stdout, stderr } = await launch([runtime.executable, ...flags, script], {
          cwd: fromRoot(),
        }).done;
        expect(stdout.trim().split("\n"), stderr).toEqual(Object.values(cases));
      },
    );
  },
);
