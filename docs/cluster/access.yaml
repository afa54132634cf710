# A CloudFormation template for the security group and the two roles that cluster.yaml names.
# Left to itself, Ray opens SSH to everyone and gives the head full rights over EC2 and S3.
Parameters:
  Bucket: {Type: String}
  Prefix:
    Description: The studies' storage is s3://Bucket/Prefix.
    Type: String
    Default: results
    AllowedPattern: '[\w.=-]+(/[\w.=-]+)*'
  SshFrom: {Type: String, AllowedPattern: '[0-9.]+/(1[6-9]|2[0-9]|3[0-2])'}
Resources:
  Group:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: SSH from one network, and anything between nodes
      SecurityGroupIngress: [{IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: !Ref SshFrom}]
  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties: {IpProtocol: "-1", GroupId: !GetAtt Group.GroupId, SourceSecurityGroupId: !GetAtt Group.GroupId}
  Worker:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}]
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow  # checkpoints and artifacts, and no record or table
                Action: ["s3:GetObject", "s3:PutObject", "s3:AbortMultipartUpload"]
                Resource: !Sub "arn:aws:s3:::${Bucket}/${Prefix}/.store/*.zip"
  Head:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}]
      Policies:
        - PolicyName: head
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow  # a spec's data may lie anywhere in the bucket
                Action: ["s3:ListBucket", "s3:ListBucketMultipartUploads", "s3:GetObject"]
                Resource: [!Sub "arn:aws:s3:::${Bucket}", !Sub "arn:aws:s3:::${Bucket}/*"]
              - Effect: Allow
                Action: ["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts"]
                Resource: !Sub "arn:aws:s3:::${Bucket}/${Prefix}/*"
              - {Effect: Allow, Action: ["ec2:Describe*", "ec2:RunInstances"], Resource: "*"}
              - Effect: Allow
                Action: ec2:CreateTags
                Resource: "*"
                Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
              - Effect: Allow
                Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
                Resource: "*"
                Condition: {StringEquals: {"aws:ResourceTag/ray-cluster-name": study}}
              - {Effect: Allow, Action: "iam:PassRole", Resource: !GetAtt Worker.Arn}
              - Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: "*"
                Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}
              - {Effect: Allow, Action: "ssm:GetParameters", Resource: "arn:aws:ssm:*:*:parameter/aws/service/*"}
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: study-worker, Roles: [!Ref Worker]}
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: study-head, Roles: [!Ref Head]}
Outputs:
  Group: {Value: !GetAtt Group.GroupId}
