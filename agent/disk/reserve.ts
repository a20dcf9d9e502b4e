export { RESERVE_BYTES, Reserve } from "../../core/platform/reserve.ts";
