import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Api } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";

const methodsOf = async (api) => (await api.get("/api/v1/auth")).Methods;

const logIn = (api, Name, answer) =>
  api.call("POST", `/api/v1/auth/${Name}`, {
    Namespace: "",
    Credential: null,
    Name,
    MethodData: btoa(JSON.stringify(answer)),
  });

const SIGNED = { PhraseSignature: "c2lnbmVk", PublicKey: "a2V5" };

test("the challenge gives a token that outlasts a restart, and is worth no more than none", async () => {
  const cluster = await clusterOf({});
  const { api, directory } = cluster;
  expect(await methodsOf(api)).toEqual({
    ClientKey: { type: "challenge", params: { InputPhrase: expect.stringMatching(/^[\w+/]+=*$/) } },
  });
  const { Authentication } = (await logIn(api, "ClientKey", SIGNED)).body;
  expect(Authentication).toEqual({ success: true, token: expect.stringMatching(/\S/) });

  const statusAt = async ({ url }, more) => {
    const headers = { Authorization: `Bearer ${Authentication.token}`, ...more };
    return (await new Api(url, headers).call("GET", "jobs")).status;
  };
  expect(await statusAt(api)).toBe(200);
  expect(await statusAt(api, { "X-Forwarded-For": "192.0.2.1" })).toBe(401);
  expect(await statusAt(api, { Origin: "http://page.example" })).toBe(403);
  await cluster.close();

  const again = await clusterOf({}, { directory });
  expect(await statusAt(again.api)).toBe(200);
  await again.close();
  expect(await statusAt((await clusterOf({}, { directory, apiAuth: "all" })).api)).toBe(401);
});

test("where a token is needed, the login asks for one and refuses the challenge", async () => {
  const remote = new Api((await clusterOf({})).api.url, { "X-Forwarded-For": "192.0.2.1" });
  const { api, server } = await clusterOf({}, { apiAuth: "all" });
  for (const caller of [api, remote]) {
    expect(await methodsOf(caller)).toEqual({
      Token: { type: "ask", params: expect.objectContaining({ required: ["API token"] }) },
    });
    expect((await logIn(caller, "ClientKey", SIGNED)).status).toBe(401);
    for (const typed of ["", "no-token", "dunlin_wrong"])
      expect((await logIn(caller, "Token", { "API token": typed })).status).toBe(401);
  }

  const token = readFileSync(server.firstTokenPath, "utf8").trim();
  expect((await logIn(api, "Token", { "API token": `${token}\r` })).body).toEqual({
    Authentication: { success: true, token },
  });
  expect((await logIn(api, "Other", {})).status).toBe(404);
  expect((await api.call("POST", "/api/v1/auth/Token", { MethodData: "%" })).status).toBe(400);
});
