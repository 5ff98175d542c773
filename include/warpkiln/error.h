#pragma once

#include <stdexcept>

namespace warpkiln {

/// The base of every exception that warpkiln throws. The derived type says whose fault it is.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The caller's mistake. The message names the argument, the rule and the value. Nothing was written.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

/// A caller's mistake that lies in an argument's type.
class TypeError : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

/// A device, its driver or its compiler is missing or has failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A fault in warpkiln itself.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace warpkiln
