import { isIP } from "node:net";
import type * as z from "zod";
import { quote } from "../../base/messages.ts";
import { checkDomainRule } from "../../model/net/domains.ts";
import { NETWORK_TYPES, type Network, type Port } from "../../model/net/network.ts";
import { addProblem, fields, integer, list, matching, oneOf, reading, text } from "./fields.ts";

/** Bacalhau's clients send 0 for a port that is not set. */
const portNumber = integer(0, 65_535)
  .transform((number) => number || undefined)
  .optional();

const port: z.ZodType<Port> = fields({
  Name: matching(
    /^[A-Za-z_]\w{0,63}$/,
    "a port's name",
    "Use letters, digits and _, like http.",
  ).describe("The task finds the number in DUNLIN_PORT_ and this name"),
  Static: portNumber.describe("On the device, from 1024; by default a free one"),
  Target: portNumber.describe("On a bridge, the port in the container"),
  HostNetwork: text(64)
    .transform((address, context) =>
      isIP(address)
        ? address
        : addProblem(
            context,
            `${quote(address)} is not an IP address`,
            "Give one of the device's own.",
          ),
    )
    .optional()
    .describe("The device's address to listen on"),
}).transform((given, context) =>
  (given.Static ?? 1024) < 1024
    ? addProblem(
        context,
        "ports below 1024 are the device's own",
        "Use a higher one, or leave it out.",
        ["Static"],
      )
    : given,
);

export const networkSchema: z.ZodType<Network> = fields({
  Type: oneOf(NETWORK_TYPES).default("None").describe("What the task may reach; None by default"),
  Domains: list(text(256).transform(reading(checkDomainRule))).describe(
    "For HTTP, such as a.com, or .a.com with its subdomains",
  ),
  Ports: list(port, 16).describe("TCP ports to open on the device"),
}).transform(({ Type, Domains, Ports }, context) => {
  if (Domains.length > 0 && Type !== "HTTP")
    return addProblem(context, "Domains need Type HTTP", "Set Type to HTTP, or remove Domains.");
  if (Type !== "Bridge" && Ports.some(({ Static, Target }) => Target && Target !== Static))
    return addProblem(
      context,
      "a port's Target needs Type Bridge",
      "Set Type to Bridge, or use Static.",
    );
  for (const field of ["Name", "Static", "Target"] as const) {
    const values = Ports.flatMap((each) => each[field] ?? []);
    if (new Set(values).size < values.length)
      return addProblem(context, `two ports have the same ${field}`, "Give each its own.");
  }
  return { Type: Type === "Default" ? "None" : Type, Domains, ...(Ports.length > 0 && { Ports }) };
});
