import type { InterpreterView } from "../../../core/api/replies/index.ts";
import { checkInterpreter, checkInterpreterName } from "../../../core/model/interpreter.ts";
import { UPLOAD_BYTES_MAX } from "../../../core/model/uploads.ts";
import { sha256 } from "../../../core/platform/ids.ts";
import { readBody } from "../../http/request-body.ts";
import type { StoredInterpreter } from "../../interpreters/interpreters.ts";
import type { Services } from "../framework/context.ts";
import { idOf } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { listing, PAGING } from "../framework/paging.ts";
import { rareFeaturesOf } from "../submit/module-features.ts";

export function interpreterRoutes(add: AddRoute, { interpreters, requireSpace }: Services): void {
  add("PUT interpreters/:id", {
    id: "setInterpreter",
    summary: "Stores the interpreter that new jobs of an engine get",
    role: "admin",
    takes: "component",
    reply: "InterpreterView",
    async handle(c) {
      const name = checkInterpreterName(idOf(c));
      const bytes = await readBody(c.env.incoming, UPLOAD_BYTES_MAX);
      checkInterpreter(bytes, "The body");
      await requireSpace();
      const wasmFeatures = rareFeaturesOf(bytes, sha256(bytes));
      return viewOf(await interpreters.set({ name, bytes, wasmFeatures }, c.var.caller.name));
    },
  });

  add("GET interpreters", {
    id: "listInterpreters",
    summary: "The fleet's interpreters",
    parameters: PAGING,
    reply: "InterpreterListing",
    handle: async (c) => listing(c, (await interpreters.list()).map(viewOf)),
  });

  add("DELETE interpreters/:id", {
    id: "removeInterpreter",
    summary: "Removes an interpreter. Jobs that already have it keep it",
    role: "admin",
    reply: "Empty",
    async handle(c) {
      await interpreters.remove(checkInterpreterName(idOf(c)), c.var.caller.name);
      return {};
    },
  });
}

function viewOf(interpreter: StoredInterpreter): InterpreterView {
  return {
    Name: interpreter.name,
    SHA256: interpreter.sha256,
    Size: interpreter.size,
    WasmFeatures: interpreter.wasmFeatures,
    AddedBy: interpreter.addedBy,
    AddedAt: new Date(interpreter.addedAtMs).toISOString(),
  };
}
