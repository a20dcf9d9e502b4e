import type { TokenView } from "../../core/api/replies/index.ts";
import type { Role } from "../../core/api/roles.ts";
import { isLoopback } from "../../core/base/hosts.ts";
import { parsePairs } from "../../core/model/selectors.ts";
import { parseJoinToken } from "../../core/protocol/join-token.ts";
import type { TokenKind } from "../client/administration-client.ts";
import type { ClientFlags } from "../settings/options.ts";
import { printList, printOutput } from "../terminal/output.ts";
import { formatLabels, formatTime, printStderr } from "../terminal/print.ts";
import type { Row } from "../terminal/table.ts";
import { clientFor } from "./connect.ts";

export async function createJoinToken(
  flags: ClientFlags & {
    ttl?: string;
    uses?: number;
    approve?: boolean;
    replace?: string;
    label: string[];
    installer?: string | true;
  },
): Promise<void> {
  const fields = {
    TTL: flags.ttl,
    Uses: flags.uses,
    Approve: flags.approve,
    Replace: flags.replace,
    Labels: parsePairs(flags.label),
  };
  const client = clientFor(flags);
  const { installer: version } = flags;
  const installer = version && (await client.installer(version === true ? undefined : version));
  const created = await client.createToken("join-tokens", fields);
  const Installer = installer && `${installer.Command} --join ${created.Token}`;
  printOutput(flags, { ...created, Installer }, Installer || created.Token);
  if (isLoopback(new URL(parseJoinToken(created.Token).url).hostname))
    printStderr(
      "Only this machine can join with it. For others, start Dunlin with --advertise HOST.",
    );
}

export async function createApiToken(
  name: string,
  {
    namespace,
    ...flags
  }: Omit<ClientFlags, "namespace"> & { role: Role; namespace: string[]; ttl?: string },
): Promise<void> {
  const fields = { Name: name, Role: flags.role, Namespaces: namespace, TTL: flags.ttl };
  const created = await clientFor(flags).createToken("tokens", fields);
  printOutput(flags, created, created.Token);
}

function commonCells({ State, ExpiresAt, CreatedBy }: TokenView): Row {
  return {
    STATE: State,
    EXPIRES: ExpiresAt ? formatTime(ExpiresAt) : "never",
    "MADE BY": CreatedBy,
  };
}

export async function listTokens(kind: TokenKind, flags: ClientFlags): Promise<void> {
  const client = clientFor(flags);
  if (kind === "tokens") {
    const tokens = await client.tokens(kind);
    printList(flags, tokens, "No API tokens. Make one with `dunlin token create`.", (token) => ({
      ID: token.ID,
      NAME: token.Name,
      ROLE: token.Role,
      NAMESPACES: token.Namespaces.join(",") || "all",
      ...commonCells(token),
    }));
    return;
  }
  printList(flags, await client.tokens(kind), "No join tokens.", (token) => ({
    ID: token.ID,
    USED: `${token.Uses} of ${token.UsesMax}`,
    "ITS NODES": token.Replaces
      ? `replace ${token.Replaces}`
      : token.Approves
        ? "approved"
        : "pending",
    LABELS: token.Labels && formatLabels(token.Labels),
    ...commonCells(token),
  }));
}

export async function revokeToken(kind: TokenKind, id: string, flags: ClientFlags): Promise<void> {
  await clientFor(flags).revokeToken(kind, id);
  printOutput(flags, { ID: id }, `Revoked ${id}.`);
}

export async function showAudit(flags: ClientFlags & { limit: number }): Promise<void> {
  const entries = await clientFor(flags).audit(flags.limit);
  printList(flags, entries, "Nothing has been changed yet.", (entry) => ({
    TIME: formatTime(entry.Time),
    BY: entry.By,
    CHANGE: entry.Message,
  }));
}
