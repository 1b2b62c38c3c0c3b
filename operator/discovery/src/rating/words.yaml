# The words behind the risk, identity and root rules; docs/risk.md explains each list.
# An entry is one token, or several joined by "_". Changing a list can revoke approvals.

# These count anywhere in a name, whatever the method.
alwaysDestructive:
  [delete, destroy, drop, erase, purge, remove, revoke, terminate, truncate, uninstall, wipe,
   cancel, deactivate]
alwaysWrite:
  [create, update, send, post, share, invite, grant, assign, publish, upload, refund, pay]

# These count where they act as the verb.
destructiveVerbs:
  [abandon, abort, annul, anonymize, blacklist, clean, cleanup, clear, deallocate, deauthorize,
   decline, decommission, del, delist, deny, deprovision, deregister, detach, disable, disassociate,
   discard, disconnect, disenroll, dismiss, dispose, dissociate, evict, expel, expire, expunge,
   flush, forget, halt, hangup, hang_up, invalidate, kick, kill, leave, log_out, logoff, logout,
   obliterate, offboard, overwrite, power_off, poweroff, prune, redact, regenerate, reimage,
   reinstall, reject, rescind, reset, retire, retract, revert, rm, roll_back, rollback, rotate,
   shred, shut_down, shutdown, sign_out, signout, stop, suspend, tear_down, teardown, unassign,
   unbind, undeploy, unenroll, unfollow, unfriend, uninvite, unlink, unmount, unpair, unpin,
   unprotect, unprovision, unpublish, unregister, unset, unshare, unstar, unsubscribe, untag,
   unwatch, withdraw]
# So do these, but they are nouns and adjectives too, so they yield to any other verb.
destructiveNouns:
  [archive, ban, block, close, drain, empty, end, reverse, trash, void]
# A POST to a collection of these does the deed.
destructiveDeeds:
  [ban, cancellation, deactivation, deletion, dismissal, erasure, removal, reversal, revocation,
   suspension, termination]
writeVerbs:
  [accept, acknowledge, activate, add, append, apply, approve, attach, change, confirm, copy,
   decrement, edit, enable, enroll, exec, increment, insert, install, join, mark, modify, move,
   pause, put, reboot, register, rename, renew, replace, resend, restart, restore, resume, save, set,
   start, submit, subscribe, toggle, unarchive, unban, unblock, undelete, unlock, upsert, write]
readVerbs:
  [browse, calculate, check, compare, count, describe, download, enumerate, estimate, fetch, find,
   get, inspect, list, look_up, lookup, preview, query, read, retrieve, return, search, show,
   validate, view, watch]
# Of those, the ones that make a tool with no method and no hint a read.
plainReadVerbs:
  [describe, fetch, find, get, list, lookup, read, retrieve, search, show, view]
# A summary may open with these before its verb.
fillers:
  [a, action, allow, allows, api, async, asynchronously, batch, be, beta, bulk, call, can, completely,
   deprecated, endpoint, force, forcefully, forcibly, hard, immediately, is, lets, manually, method,
   operation, permanently, request, route, soft, temporarily, the, this, to, use, used, will, you]

identityWords:
  [me, my, self, current_user, profile, inbox, assigned_to_me, current_users, user_current,
   authenticated_user, logged_in_user, myself, whoami, who_am_i, userinfo, viewer]
# Phrases in which an identity word is about something else.
notIdentity:
  [self_hosted, self_managed, self_service, self_signed, self_test, my_sql]
identitySegments:
  [me, my, mine, myself, self, whoami, userinfo, currentuser, current_user, myaccount]
identityPhrases:
  [authenticated_user, authenticating_user, authenticated_member, authenticated_athlete,
   authorized_user, authorizing_user, authed_user, current_user, current_users, calling_user,
   logged_in_user, logged_user, logged_in_member, signed_in_user, requesting_user, acting_user,
   invoking_user, session_user, your_own, users_own, user_s_own, current_member]

# A mutation of one of these is a root action. Plurals count too.
rootWords:
  [access_key, access_token, api_key, api_token, apikey, app_password, auth_token, billing,
   client_secret, credential, deploy_key, deploy_token, gpg_key, hook, integration, mfa, oauth,
   oauth2, ownership, password, personal_token, private_key, public_key, saml, secret,
   service_account, signing_key, ssh_key, sso, two_factor, web_hook, webhook]
# These only as what the operation acts on: the last word of its name or path.
rootObjects: [key, owner, token]
notRoot:
  [billing_address, billing_portal, secret_scanning, page_token, push_token, device_token,
   idempotency_key, by_key, by_owner, by_token, for_owner, count_token, input_token, lifecycle_hook]

# Never arguments: they frame the request, or carry credentials or identity.
reservedHeaders:
  [accept, accept_encoding, connection, content_length, content_type, cookie, expect, forwarded,
   host, keep_alive, te, trailer, transfer_encoding, upgrade, token, x_token, auth, x_auth, sudo,
   as_user, x_as_user, x_user, x_user_id, x_user_email, x_username, x_real_ip, x_original_url,
   x_rewrite_url, x_http_method, x_amz_signature, x_amz_credential]
# And any header whose name holds one of these.
reservedHeaderWords:
  [authorization, authentication, api_key, apikey, api_token, api_secret, access_key, access_token,
   accesstoken, auth_token, authtoken, auth_key, auth_user, auth_email, auth_request, bearer,
   client_secret, secret_key, private_token, security_token, session_token, subscription_key, password,
   jwt, impersonate, impersonation, on_behalf_of, act_as, run_as, remote_user, webauth,
   x_forwarded, method_override]
