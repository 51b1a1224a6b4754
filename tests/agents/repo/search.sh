# Says whether a pattern is in any environment, command line or file of the sandbox.
if grep -rqas "$2" /proc/[0-9]*/environ /proc/[0-9]*/cmdline /workspace /tmp /run/optio /etc --exclude-dir=cache
then echo "$1: found"
else echo "$1: absent"
fi
