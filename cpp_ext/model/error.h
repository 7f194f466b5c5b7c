#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "edgeguard.h"

namespace eg {

// Describes a failure, if the caller wants to know, and returns its status.
__attribute__((format(printf, 3, 4), cold)) inline eg_status fail(eg_error* error, eg_status status,
                                                                  const char* format, ...) {
  if (error) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
  }
  return status;
}

}  // namespace eg
