import { parse, type TNode } from "txml/txml";
import { MiB } from "../../base/units.ts";
import { type Reply, readBytes } from "../http.ts";
import { brokenTransfer } from "../refusals.ts";

/** A page of a thousand keys, each at its longest and percent-encoded, fits. */
const DOCUMENT_BYTES_MAX = 4 * MiB;

/**
 * The root of a reply's XML, or nothing if the reply is not XML.
 * @throws if the `expected` root is truncated. S3 sends its 200 before it has the answer.
 */
export async function readXml(reply: Reply, expected?: string): Promise<TNode | undefined> {
  const text = (await readBytes(reply, DOCUMENT_BYTES_MAX)).toString();
  if (expected && [expected, "Error"].some((name) => isUnfinished(text, name)))
    throw brokenTransfer(reply.url, "its answer is truncated");
  return rootOf(text);
}

function isUnfinished(text: string, rootName: string): boolean {
  const element = text.replace(/<\?[^>]*>?/, "").trim();
  const isBegun = `<${rootName}`.startsWith(element.slice(0, rootName.length + 1));
  return isBegun && !element.endsWith(`</${rootName}>`);
}

function rootOf(text: string): TNode | undefined {
  try {
    const options = { decodeEntities: true, keepWhitespace: true, selfClosingTags: [] };
    return parse(text, options)
      .filter((node) => typeof node !== "string")
      .flatMap((node) => (node.tagName.startsWith("?") ? childrenOf(node) : node))
      .at(0);
  } catch {
    return undefined;
  }
}

export function childrenOf(parent: TNode | undefined, name?: string): TNode[] {
  const elements = parent?.children.filter((child) => typeof child !== "string") ?? [];
  return elements.filter(({ tagName }) => name === undefined || tagName === name);
}

export function textOf(parent: TNode | undefined, name: string): string | undefined {
  const [element] = childrenOf(parent, name);
  return element?.children.filter((child) => typeof child === "string").join("");
}

export function escapeXml(text: string): string {
  return text.replace(/[<>&]/g, (mark) => `&#${mark.charCodeAt(0)};`);
}
