/* Checks on single strings in the configuration. Each returns NULL if the value is valid, or else a
 * phrase to print after the value, such as "is empty". */
#pragma once

const char *config_check_selector(char *value);
const char *config_check_tenant_pattern(char *value);
const char *config_check_cookie(char *value);
const char *config_check_socket_path(char *value);
const char *config_check_not_unix(char *value);
const char *config_check_host_port(char *value);
const char *config_check_grant_template(char *value);
const char *config_check_subject_template(char *value);
const char *config_check_http_url(char *value);
const char *config_check_secure_url(char *value);
const char *config_check_redis_url(char *value);

/* Also removes a final slash. */
const char *config_check_base_path(char *value);
/* A base path that is more than a slash. */
const char *config_check_route_path(char *value);

/* Also rewrites the origin as browsers send it: lower case, no default port, no final slash. */
const char *config_check_origin(char *value);
