import { ROLES, type Role } from "../../core/api/roles.ts";
import { DunlinError } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import type { Token } from "./token-store.ts";

/** The sender of a request. */
export interface Caller {
  name: string;
  role: Role;
  /** An empty list means every namespace. */
  namespaces: string[];
  /** Absent for a local caller that sent no token. */
  token?: Token;
}

/** A caller on the orchestrator's own machine that sent no token. */
export const LOCAL: Caller = { name: "local", role: "admin", namespaces: [] };

export function sees({ namespaces }: Caller, namespace: string): boolean {
  return namespaces.length === 0 || namespaces.includes(namespace);
}

export function requireNamespace(caller: Caller, namespace: string): void {
  if (sees(caller, namespace)) return;
  throw new DunlinError(
    "Forbidden",
    `This token is not for the namespace ${quote(namespace)}`,
    `Give Namespace in the job, or else --namespace or ?namespace=, as one of: ${caller.namespaces.join(", ")}.`,
  );
}

export function requireRole({ role }: Caller, needed: Role): void {
  if (ROLES.indexOf(role) >= ROLES.indexOf(needed)) return;
  throw new DunlinError(
    "Forbidden",
    `This needs the role ${needed}, and the token has ${role}`,
    "An admin makes tokens with `dunlin token create`.",
  );
}
