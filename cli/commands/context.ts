import { resolve } from "node:path";
import { invalid } from "../../core/base/errors.ts";
import { DunlinClient } from "../client/client.ts";
import { readUserText } from "../input/user-files.ts";
import { type Context, contextNamed, readContexts, writeContexts } from "../settings/contexts.ts";
import { type OutputFlags, printList } from "../terminal/output.ts";
import { print } from "../terminal/print.ts";

export async function setContext(name: string, flags: Partial<Context>): Promise<void> {
  const { current = name, contexts } = await readContexts();
  const earlier = contexts.find((each) => each.name === name);
  const api = flags.api ?? earlier?.api;
  if (!api) throw invalid("A new context needs an address", "Give it with --api.");
  const given = flags.token === "-" ? (await readUserText("-")).trim() : flags.token;
  // A saved token is dropped when the address changes, so that it never goes to another server.
  const token = given ?? (api === earlier?.api ? earlier.token : undefined);
  // The constructor validates the address and the token.
  new DunlinClient(api, { token });
  const apiCa = flags.apiCa === undefined ? earlier?.apiCa : resolve(flags.apiCa);
  const context = { name, api, token, apiCa, namespace: flags.namespace ?? earlier?.namespace };
  await writeContexts({
    current,
    contexts: [...contexts.filter((each) => each !== earlier), context],
  });
  print(`Saved ${name}${current === name ? ", which is the current context" : ""}.`);
}

export async function useContext(name: string | undefined): Promise<void> {
  const saved = await readContexts();
  await writeContexts({ ...saved, current: name && contextNamed(saved, name).name });
  print(name ? `Using ${name}.` : "Using no context.");
}

export async function deleteContext(name: string): Promise<void> {
  const saved = await readContexts();
  const deleted = contextNamed(saved, name);
  await writeContexts({
    current: saved.current === name ? undefined : saved.current,
    contexts: saved.contexts.filter((each) => each !== deleted),
  });
  print(`Deleted ${name}.`);
}

export async function listContexts(flags: OutputFlags): Promise<void> {
  const { current, contexts } = await readContexts();
  const items = contexts.map(({ name, api, namespace, token }) => ({
    Name: name,
    API: api,
    Namespace: namespace,
    HasToken: Boolean(token),
    IsCurrent: name === current,
  }));
  printList(flags, items, "No contexts. Save one with `dunlin context set`.", (context) => ({
    CURRENT: context.IsCurrent ? "*" : "",
    NAME: context.Name,
    API: context.API,
    NAMESPACE: context.Namespace ?? "-",
    TOKEN: context.HasToken ? "saved" : "-",
  }));
}
