export { decodeText } from "../../base/text.ts";
