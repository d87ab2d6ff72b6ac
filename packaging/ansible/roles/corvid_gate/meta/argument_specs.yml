---
argument_specs:
  main:
    short_description: Installs corvid-gate for one account. `corvid-admin enrol --export` writes all of these.
    options:
      corvid_gate_export:
        description: The folder, on the controller, that holds corvid-gate and roles/.
        type: path
        required: true
      corvid_gate_user:
        description: The account. It is made if it is missing.
        required: true
      corvid_gate_role:
        description: The role's name.
        required: true
      corvid_gate_key:
        description: The login key. Empty for a password login.
        required: true
      corvid_gate_signer:
        description: The key that may sign writes.
        required: true
      corvid_gate_server:
        description: The fingerprint of the server's pinned host key.
        required: true
