version: v2
modules:
  # The other two folders are between passmill's own programs.
  - path: .
    excludes: [cache, worker]
lint:
  use: [STANDARD]
  # The services' names are a contract.
  except: [SERVICE_SUFFIX]
