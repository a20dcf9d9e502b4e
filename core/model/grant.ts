/** A path or a topic filter that an owner allows, which may end in `:ro` or `:rw`. */
export function splitGrant(grant: string): { subject: string; isWritable: boolean } {
  return { subject: grant.replace(/:r[ow]$/, ""), isWritable: grant.endsWith(":rw") };
}
