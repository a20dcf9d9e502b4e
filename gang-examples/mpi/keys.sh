# One key is both the launcher's login and the workers' host key, so each side can check the other.
mkdir -p -m 700 ~/.ssh
(umask 077 && printf '%s\n' "$SSH_KEY" > ~/.ssh/id_ed25519)
unset SSH_KEY
ssh-keygen -y -f ~/.ssh/id_ed25519 > ~/.ssh/authorized_keys
echo "* $(cat ~/.ssh/authorized_keys)" > ~/.ssh/known_hosts
