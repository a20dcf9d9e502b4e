/** Each role includes the rights of the roles before it. */
export const ROLES = ["read", "submit", "admin"] as const;
export type Role = (typeof ROLES)[number];
