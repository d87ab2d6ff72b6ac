#!/bin/bash
# An API server with no nodes, and a deployment `web` in the namespace `prod`. The kubeconfig of `deploy` names
# certificate files, as minikube's does.
set -euo pipefail

if [ ! -x /run/lab/kubernetes/bin/kubectl ]; then
  echo 'Kubernetes comes from conda-forge: install micromamba, and run make deps' >&2
  exit 1
fi
ln -s /run/lab/kubernetes/bin/kube-apiserver /usr/local/bin/
install /run/lab/kubernetes/bin/kubectl /usr/local/bin/
install -d /etc/kubernetes
cd /etc/kubernetes

new_key=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
"${new_key[@]}" -keyout ca.key -out ca.crt -subj /CN=lab
signed=("${new_key[@]}" -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE)
"${signed[@]}" -keyout server.key -out server.crt -subj /CN=api -addext subjectAltName=IP:127.0.0.1
"${signed[@]}" -keyout client.key -out client.crt -subj /O=system:masters/CN=deploy
echo 'lab-token,plugin,1,system:masters' >tokens.csv

systemd-run --quiet --unit=lab-etcd etcd --data-dir /run/lab/etcd --unsafe-no-fsync
systemd-run --quiet --unit=lab-apiserver kube-apiserver --etcd-servers=http://127.0.0.1:2379 \
  --bind-address=127.0.0.1 --advertise-address=192.0.2.1 --endpoint-reconciler-type=none \
  --service-cluster-ip-range=198.51.100.0/24 --tls-cert-file="$PWD/server.crt" --tls-private-key-file="$PWD/server.key" \
  --client-ca-file="$PWD/ca.crt" --token-auth-file="$PWD/tokens.csv" --disable-admission-plugins=ServiceAccount \
  --service-account-issuer=lab --service-account-key-file="$PWD/ca.crt" --service-account-signing-key-file="$PWD/ca.key"

install -d -o deploy -g deploy /home/deploy/.minikube
install -o deploy -g deploy -m 600 ca.crt client.crt client.key /home/deploy/.minikube/
runuser -u deploy -- bash -e <<'SCRIPT'
cd ~/.minikube
kubectl config set-cluster prod --server=https://127.0.0.1:6443 --certificate-authority=ca.crt
kubectl config set-credentials prod --client-certificate=client.crt --client-key=client.key
kubectl config set-context prod --cluster=prod --user=prod --namespace=prod
kubectl config use-context prod
timeout 120 sh -c 'until kubectl get --raw /readyz 2>/dev/null; do sleep 0.2; done'

kubectl create namespace prod
kubectl create deployment web --image=nginx --replicas=0
kubectl patch deployment web --subresource=status --type=merge -p '{"status": {"observedGeneration": 1}}'
kubectl create service clusterip web --tcp=80
kubectl run web --image=nginx --labels=app=web --overrides='{"spec": {"containers": [{"name": "app", "image": "nginx"}]}}'
SCRIPT
